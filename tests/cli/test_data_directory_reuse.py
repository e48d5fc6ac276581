"""Consecutive commands on one data directory."""

import json
import shutil

import pytest
import yaml

from crosscam.archive.database import Archive
from crosscam.config.site import Site


def test_repeated_run_keeps_settings_identities_and_erasures(run_crosscam, scene_videos, detector_settings, tmp_path):
    def run_command(*arguments):
        result = run_crosscam(*arguments, "--data-dir", tmp_path / "data", "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def list_tracklets():
        return sorted(Archive(tmp_path / "data").execute("SELECT camera, since, until, identity FROM sightings"))

    settings = {"name": "shop", "archive": {"days": 90}, "detector": detector_settings}
    settings |= {
        "cameras": [{"source": str(path)} for path in scene_videos[:2]],
        "rules": [{"when": "enters", "cameras": ["hall"]}],
    }
    (tmp_path / "site.yaml").write_text(yaml.safe_dump(settings))
    visits = run_command("run", "--config", tmp_path / "site.yaml")["identities"]
    for identity, cameras in visits.items():
        for camera, intervals in cameras.items():
            end_times = [
                until
                for name, _, until, row_identity in list_tracklets()
                if (name, row_identity) == (camera, int(identity))
            ]
            assert max(end_times) == pytest.approx(intervals[-1][1], abs=1e-3)

    context_query = """SELECT count(*) FROM sightings
        WHERE identity != 1 AND id IN (SELECT id FROM contexts UNION SELECT id FROM masked_contexts)"""
    context_count = Archive(tmp_path / "data").fetch_value(context_query)
    run_command("forget", 1)
    assert Archive(tmp_path / "data").fetch_value(context_query) == context_count
    expected = list_tracklets()

    run_command("run", scene_videos[0])
    assert list_tracklets() == expected
    stored_site = Site.from_stored_json(Archive(tmp_path / "data").get_metadata("site"))
    assert (stored_site.name, stored_site.archive.days, stored_site.rules[0].cameras) == ("shop", 90, ("hall",))

    report = run_command("index", shutil.copy(scene_videos[1], tmp_path / "copy.mp4"))
    assert (report["files_known"], report["kept_days"], list_tracklets()) == (1, 90, expected)
