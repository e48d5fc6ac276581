import dataclasses
import math
import threading

import msgpack
import numpy as np
import pytest

from crosscam.config.site import Site
from crosscam.errors import NewerFormatError, SiteRunningError
from crosscam.messages.types import TrajectoryBatch, TrajectoryPoint
from crosscam.redis_store.identity_counter import reserve_identities
from crosscam.redis_store.lease import SupersededError
from crosscam.redis_store.work_stream import encode_work
from crosscam_workers.matcher.committer import MatcherCommitter
from crosscam_workers.matcher.role import MatcherJob
from crosscam_workers.runtime import leader_election
from crosscam_workers.runtime.status import read_site_status
from crosscam_workers.services.supervisor import Supervisor
from people import SyntheticModels, create_observation, create_tracklet
from running import create_synthetic_site, open_running_site


def test_successor_restores_gallery_and_continues_numbering(running_site):
    running_site.send_observations(create_tracklet(1, "door", 1, 0), create_tracklet(2, "hall", 1, 0))
    running_site.start_matcher().process_batch()
    running_site.process_observations(create_tracklet(1, "hall", 2, 10), create_tracklet(3, "door", 2, 10))
    assert running_site.read_archived_identities() == {("door", 1): 1, ("hall", 1): 2, ("hall", 2): 1, ("door", 2): 3}
    sequences = [int(fields[b"sequence"]) for _, fields in running_site.client.xrange(running_site.keys.events)]
    assert sequences == [1, 2, 3, 4, 5]
    assert len({event.id for event in running_site.read_events()}) == 5
    assert (
        running_site.client.xlen(running_site.keys.observations)
        == running_site.client.xlen(running_site.keys.journal)
        == 0
    )


def test_duplicate_observation_counts_once(running_site):
    observations = create_tracklet(1, "door", 1, 0) + create_tracklet(1, "door", 1, 4)
    running_site.process_observations(observations, observations[:2])
    running_site.process_observations(observations)
    assert running_site.archive.fetch_value("SELECT sum(weight) FROM vectors") == pytest.approx(0.8 * len(observations))
    assert [event.kind for event in running_site.read_events()] == ["appearance"]


def test_superseded_matcher_writes_nothing(running_site):
    running_site.send_observations(create_tracklet(1, "door", 1, 0))
    paused = running_site.start_matcher()
    running_site.start_matcher()
    with pytest.raises(SupersededError):
        paused.process_batch()
    assert not running_site.read_events()
    assert running_site.client.xlen(running_site.keys.observations) == 6


def test_reserved_identities_are_not_allocated_again(running_site):
    matcher = running_site.start_matcher()
    reserve_identities(running_site.client, running_site.keys, 50)
    running_site.send_observations(create_tracklet(1, "door", 1, 0))
    matcher.process_batch()
    assert [event.identity for event in running_site.read_events()] == [51]


def test_concurrent_identity_reservation_does_not_fail_commit(running_site, monkeypatch):
    commit, reserved = MatcherCommitter.commit, []

    def reserve_then_commit(*arguments):
        reserved.extend(reserve_identities(running_site.client, running_site.keys, 5))
        commit(*arguments)

    monkeypatch.setattr(MatcherCommitter, "commit", reserve_then_commit)
    running_site.process_observations(create_tracklet(1, "door", 1, 0), create_tracklet(2, "door", 2, 5))
    running_site.process_observations(create_tracklet(3, "door", 3, 10))
    assert len({*running_site.read_archived_identities().values(), *reserved}) == 3 + len(reserved)


def test_exclusive_matcher_is_refused_before_it_starts(running_site, monkeypatch):
    monkeypatch.setattr(leader_election, "LEASE_SECONDS", -1)
    running_site.start_matcher()
    supervisor = Supervisor(running_site.redis_context, running_site.models, threading.Event())
    job = MatcherJob(lambda: running_site.site, running_site.models, is_replay=True)
    with pytest.raises(SiteRunningError), supervisor.run_matcher(job, is_exclusive=True):
        pytest.fail("the block must not run")


def test_lost_camera_raises_alert_without_a_rule(running_site):
    running_site.site = Site.model_validate({"cameras": [{"name": "door", "source": "rtsp://door.example/"}]})
    now = [running_site.redis_context.clock()]
    running_site.replace_clock(lambda: now[0])
    matcher = running_site.start_matcher()
    for seconds, expected in ((29, []), (2, [("silent", "door")]), (60, [("silent", "door")])):
        now[0] += seconds
        matcher.process_batch()
        assert [(alert.when, alert.camera) for alert in running_site.read_alerts()] == expected


def test_gallery_has_no_size_limit_by_default_and_reports_one_that_evicts(tmp_path):
    assert create_synthetic_site().matcher.gallery_size is None
    with open_running_site(tmp_path, matcher={"gallery_size": 2}) as running_site:
        running_site.process_observations(*(create_tracklet(person, "door", person, 5 * person) for person in (1, 2)))
        assert read_site_status(running_site.redis_context)["problems"] == ["the site is not running"]
        running_site.process_observations(create_tracklet(3, "door", 3, 20))
        assert "matcher.gallery_size" in read_site_status(running_site.redis_context)["problems"][-1]


def test_malformed_message_becomes_dead_letter(running_site):
    valid_observation = create_observation(1, "door", 1, 0)
    running_site.send_observations([valid_observation])
    running_site.client.xadd(running_site.keys.observations, {"data": "invalid"})
    running_site.client.xadd(running_site.keys.observations, {"data": msgpack.packb({"version": 3})})
    invalid_fields = [
        {"time": 1e6},
        {"quality": 0.0},
        {"embedding": np.ones(4) / 2},
        {"embedder": "other", "crop_jpeg": b""},
    ]
    running_site.process_observations(
        [dataclasses.replace(valid_observation, track=9, **fields) for fields in invalid_fields],
        create_tracklet(1, "hall", 1, 5),
    )
    reasons = [fields[b"reason"].decode() for _, fields in running_site.client.xrange(running_site.keys.dead_letters)]
    assert len(reasons) == 6
    assert "format version 3" in reasons[1]
    assert running_site.read_archived_identities() == {("door", 1): 1, ("hall", 1): 1}


def test_invalid_trajectory_batch_becomes_dead_letter(running_site):
    running_site.send_observations(create_tracklet(1, "door", 1, 0))
    time = running_site.start + 3
    point = TrajectoryPoint(time, 0.5, 0.5, 0.3, 0, 0, 0.05)
    valid_batch = TrajectoryBatch("door", time, ((1, point),))
    invalid_points = [point._replace(x=math.nan), point._replace(y=1e30), point._replace(height=0), point[:3], None]
    invalid_batches = [dataclasses.replace(valid_batch, points=((1, invalid),)) for invalid in invalid_points]
    invalid_batches += [
        dataclasses.replace(valid_batch, **fields)
        for fields in ({"time": time + 1e6}, {"time": math.inf}, {"camera": None}, {"points": ((-1, point),)})
    ]
    ignored_points = (), ((99, point),), ((1, point._replace(time=1e300)),), ((1, point._replace(time=-1e300)),)
    valid_batches = [valid_batch, valid_batch, *(TrajectoryBatch("door", time, points) for points in ignored_points)]
    entries = [(b"trajectories", b"invalid"), *map(encode_work, invalid_batches + valid_batches)]
    for field, content in entries:
        running_site.client.xadd(running_site.keys.observations, {field: content})
    running_site.process_observations(create_tracklet(1, "hall", 1, 5))
    assert running_site.client.xlen(running_site.keys.dead_letters) == 1 + len(invalid_batches)
    assert running_site.read_archived_identities() == {("door", 1): 1, ("hall", 1): 1}


def test_gallery_of_newer_format_is_rejected_unchanged(running_site):
    running_site.client.hset(running_site.keys.gallery, "header", newer := msgpack.packb({"version": 3}))
    with pytest.raises(NewerFormatError):
        running_site.start_matcher()
    assert running_site.client.hgetall(running_site.keys.gallery) == {b"header": newer}


def test_new_embedder_reembeds_gallery_archive_and_watchlist(running_site):
    running_site.process_observations(
        *(create_tracklet(person, "door", person, 10 * person, 0.5) for person in range(1, 80))
    )
    running_site.add_watch(7)
    running_site.models = SyntheticModels("second")
    running_site.start_archiver().process_batch()
    assert running_site.archive.fetch_value("SELECT count(*) FROM vectors WHERE embedder = 'test'") == 79 - 64
    running_site.process_observations(create_tracklet(7, "hall", 1, 900))
    assert running_site.archive.execute("SELECT DISTINCT embedder, length(embedding) FROM vectors").fetchall() == [
        ("second", 128)
    ]
    assert running_site.read_archived_identities()["hall", 1] == 7
    assert [alert.label for alert in running_site.read_alerts()] == ["label 7"]


def test_two_sites_on_one_redis_are_isolated(tmp_path, redis_url):
    with (
        open_running_site(tmp_path / "a", redis_url, name="a") as first_site,
        open_running_site(tmp_path / "b", redis_url, name="b") as second_site,
    ):
        first_site.add_watch(2)
        first_site.process_observations(create_tracklet(1, "door", 1, 0))
        second_site.process_observations(create_tracklet(2, "door", 1, 0), create_tracklet(1, "hall", 1, 5))
        assert (first_site.read_archived_identities(), second_site.read_archived_identities()) == (
            {("door", 1): 1},
            {("door", 1): 1, ("hall", 1): 2},
        )
        assert not first_site.read_alerts() + second_site.read_alerts()
        assert {key[:12] for key in first_site.client.scan_iter()} == {b"crosscam:{a}", b"crosscam:{b}"}


def test_commit_trims_streams_and_sets_ttl(running_site):
    for stream in (running_site.keys.events, running_site.keys.alerts):
        running_site.client.xadd(stream, {"data": "old"}, id=f"{(running_site.start - 90_000) * 1000}-0")
    running_site.add_watch(1)
    running_site.process_observations(create_tracklet(1, "door", 1, 0))
    assert len(running_site.read_events()) == len(running_site.read_alerts()) == 1
    for key, seconds in (
        (running_site.keys.events, 86_400),
        (running_site.keys.alerts, 86_400),
        (running_site.keys.gallery, 3600),
    ):
        assert 0 < running_site.client.ttl(key) <= seconds
