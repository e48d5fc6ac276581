import dataclasses

import msgpack
import pytest

from crosscam_workers.ingest.outbox import Outbox
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
from footage import wait_until
from people import create_tracklet


def test_outbox_blocks_on_full_redis_until_consumers_free_memory(running_site):
    client, heartbeat = running_site.client, WorkerHeartbeat(running_site.redis_context, "ingest", "test")
    large_observations = [
        dataclasses.replace(observation, crop_jpeg=bytes(100_000))
        for observation in create_tracklet(1, "door", 1, running_site.start, 30)
    ]
    client.config_set("maxmemory", client.info()["used_memory"] + 3_000_000)
    with Outbox(heartbeat, 3600) as outbox:
        for observation in large_observations:
            outbox.put_work([observation])
        wait_until(lambda: heartbeat.problem == "Redis is full", 20)
        with running_site.run_role_threads():
            wait_until(lambda: not heartbeat.counts["buffered"], 60)
    assert (heartbeat.state, heartbeat.counts["dropped_messages"]) == ("active", 0)
    assert running_site.archive.fetch_value("SELECT weight FROM vectors") == pytest.approx(0.8 * 60)


def test_outbox_keeps_newest_messages_and_counts_dropped_ones(running_site):
    heartbeat = WorkerHeartbeat(running_site.redis_context, "ingest", "test")
    running_site.client.execute_command("ACL SETUSER default -xadd")
    with Outbox(heartbeat, 3600, max_bytes=22_000) as outbox:
        outbox.put_work(create_tracklet(1, "door", 1, running_site.start, 30))
        wait_until(lambda: heartbeat.state == "blocked", 20)
        running_site.client.execute_command("ACL SETUSER default +xadd")
        wait_until(lambda: heartbeat.state == "active", 20)
    entries = running_site.client.xrange(running_site.keys.observations)
    assert 0 < len(entries) == 60 - heartbeat.counts["dropped_messages"] < 15
    assert msgpack.unpackb(entries[-1][1][b"data"])["time"] == running_site.start + 29.5
