from crosscam.messages.types import TRACK_RANGE_SIZE
from people import create_tracklet
from running import open_running_site


def test_empty_redis_does_not_reuse_archived_identities(tmp_path, redis_url):
    with open_running_site(tmp_path, redis_url) as running_site:
        running_site.process_observations(
            create_tracklet(1, "door", 1, 0), create_tracklet(2, "door", 2, 5), create_tracklet(3, "door", 3, 10)
        )
        running_site.client.flushall()
        running_site.process_observations(create_tracklet(4, "hall", 1, 20))
        running_site.process_observations(create_tracklet(5, "hall", 2, 30))
        assert len(set(running_site.read_archived_identities().values())) == 5
        assert (
            running_site.read_archived_identities()["door", 2],
            running_site.read_archived_identities()["door", 3],
        ) == (2, 3)


def test_restored_redis_counter_is_moved_past_archived_identities(running_site):
    running_site.process_observations(create_tracklet(1, "door", 1, 0), create_tracklet(2, "door", 2, 5))
    running_site.client.hset(running_site.keys.counters, "identity", 1)
    running_site.start_archiver()
    running_site.process_observations(create_tracklet(3, "hall", 1, 20))
    assert running_site.read_archived_identities()["hall", 1] == 3


def test_new_redis_continues_after_archived_track_ranges(tmp_path, redis_url):
    with open_running_site(tmp_path, redis_url) as running_site:
        running_site.process_observations(create_tracklet(1, "door", 2 * TRACK_RANGE_SIZE + 1, 0))
        running_site.client.flushall()
        running_site.start_archiver()
        assert running_site.client.hget(running_site.keys.counters, "ingests") == b"3"
