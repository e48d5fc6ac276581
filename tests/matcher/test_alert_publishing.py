import json

import pytest

from crosscam.redis_store.watchlist import Watchlist
from crosscam_workers.services.search_service import build_query_from_identity
from footage import wait_until
from people import create_tracklet
from running import open_running_site


def test_alert_is_published_once_on_stream_and_channel_across_matcher_restart(running_site):
    with running_site.client.pubsub() as listener:
        listener.subscribe(running_site.keys.alerts)
        listener.get_message(timeout=5)
        running_site.add_watch(1)
        observations = create_tracklet(1, "door", 1, 900)
        running_site.process_observations(observations[:2])
        running_site.process_observations(observations[2:])
        ((_, fields),) = running_site.client.xrange(running_site.keys.alerts)
        assert listener.get_message(timeout=5)["data"] == fields[b"json"]
    assert json.loads(fields[b"json"]).items() >= {"version": 1, "sequence": 1, "label": "label 1"}.items()


def test_commit_succeeds_without_publish_permission(running_site):
    running_site.client.execute_command("ACL SETUSER default resetchannels")
    running_site.add_watch(1)
    running_site.process_observations(create_tracklet(1, "door", 1, 100), create_tracklet(1, "door", 2, 200))
    assert [alert.sequence for alert in running_site.read_alerts()] == [1, 2]


def test_expired_watch_raises_no_alert(running_site):
    running_site.add_watch(1, seconds=1)
    matcher = running_site.start_matcher()
    matcher.process_batch()
    wait_until(lambda: not Watchlist(running_site.client, running_site.keys).list_watches(), 10)
    running_site.send_observations(create_tracklet(1, "door", 1, 0))
    matcher.process_batch()
    assert running_site.read_events() and not running_site.read_alerts()


@pytest.mark.parametrize("is_identity_watch", [False, True])
def test_watch_raises_alert_in_later_run(tmp_path, is_identity_watch):
    settings = {"matcher": {"gallery_seconds": 100}}
    with open_running_site(tmp_path, **settings) as first_run:
        first_run.process_observations(create_tracklet(1, "door", 1, 0), create_tracklet(2, "door", 2, 10))
        person = build_query_from_identity(first_run.models, first_run.archive, 1)
        Watchlist(first_run.client, first_run.keys).add(
            "label", 600, 1 if is_identity_watch else None, "test", person.embedding, person.crops
        )
    with open_running_site(tmp_path, **settings) as later_run:
        later_run.process_observations(create_tracklet(2, "hall", 3, 500), create_tracklet(1, "hall", 4, 510))
        (alert,) = later_run.read_alerts()
    assert (alert.label, alert.track) == ("label", 4)
    assert alert.identity > 2
