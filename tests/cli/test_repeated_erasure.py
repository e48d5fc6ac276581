"""An erased person stays erased when the real detector analyses the recording again with other settings."""

from crosscam.archive.database import Archive


def test_erasure_holds_for_other_settings_and_for_index(
    run_crosscam, write_site_file, scene_videos, detector_settings, tmp_path
):
    def run_command(*arguments, directory="data"):
        result = run_crosscam(*arguments, "--data-dir", tmp_path / directory)
        assert result.returncode == 0, result.stderr

    def list_start_times(directory="data"):
        query = "SELECT min(since) FROM sightings GROUP BY identity HAVING total(until - since) > 1 ORDER BY 1"
        return [start_time for (start_time,) in Archive(tmp_path / directory).execute(query)]

    run_command("run", "--config", write_site_file(scene_videos[0]))
    site_path = write_site_file(scene_videos[0], detector=detector_settings | {"size": 384, "fps": 4})
    run_command("run", "--config", site_path, directory="control")
    _, *expected = list_start_times("control")
    assert expected
    run_command("forget", 1)

    run_command("run", "--config", site_path)
    assert list_start_times() == expected

    run_command("index", scene_videos[0], "--config", site_path)
    assert list_start_times() == expected
