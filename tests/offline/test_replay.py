import pytest

from crosscam.errors import SiteRunningError
from crosscam_workers.offline.replay import check_no_replay_running, claim_site_for_replay
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat


def test_replay_and_live_ingest_are_mutually_exclusive(running_site, monkeypatch):
    monkeypatch.setattr("crosscam_workers.offline.replay.LEASE_SECONDS", -1)
    with (
        WorkerHeartbeat(running_site.redis_context, "ingest", "test"),
        pytest.raises(SiteRunningError, match="ingest@"),
    ):
        claim_site_for_replay(running_site.redis_context)
    claim_site_for_replay(running_site.redis_context)
    running_site.client.set(
        running_site.keys.get_lease_key("matcher"), WorkerHeartbeat(running_site.redis_context, "matcher", "test").name
    )
    with pytest.raises(SiteRunningError, match="run of recordings"):
        check_no_replay_running(running_site.redis_context)
