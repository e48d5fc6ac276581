from crosscam.archive.removal import delete_expired_rows
from people import create_fake_jpeg, create_tracklet


def test_delete_expired_rows_uses_storage_time_and_overwrites_data(running_site):
    running_site.process_observations(create_tracklet(1, "door", 1, 0))
    cutoff_time = running_site.redis_context.clock()
    running_site.process_observations(create_tracklet(2, "hall", 1, 5))
    assert delete_expired_rows(running_site.archive, cutoff_time) == 1
    assert running_site.read_archived_identities() == {("hall", 1): 2}
    assert not [
        path
        for path in running_site.archive.directory.glob("archive*")
        if create_fake_jpeg(1)[:60] in path.read_bytes()
    ]
