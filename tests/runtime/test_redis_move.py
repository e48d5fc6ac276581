import json
from contextlib import nullcontext

import pytest

from crosscam.errors import CrosscamError
from crosscam.redis_store.watchlist import Watchlist
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
from crosscam_workers.runtime.redis_context import open_redis_context
from crosscam_workers.runtime.redis_move import move_site
from crosscam_workers.runtime.site_storage import SiteStorage
from people import create_tracklet
from running import open_running_site


def read_site_data(redis_context):
    client, keys = redis_context.client, redis_context.keys
    watches = Watchlist(client, keys).list_watches()
    return {
        "watches": [(watch.to_summary(), watch.crops) for watch in watches],
        "has_ttl": [0 < client.ttl(keys.get_watch_key(watch.id)) <= 600 for watch in watches],
        "streams": [client.xrange(stream) for stream in (keys.events, keys.alerts, keys.observations)],
        "gallery": client.hgetall(keys.gallery),
        "tombstones": client.zrange(keys.tombstones, 0, -1, withscores=True),
        "origin": redis_context.store.read_origin(),
    }


@pytest.fixture
def site_data(tmp_path):
    with open_running_site(tmp_path / "data", name="shop") as site:
        site.archive.set_metadata("site", site.site.to_stored_json())
        site.add_watch(1, seconds=600)
        site.process_observations(create_tracklet(1, "door", 1, 0), create_tracklet(2, "door", 2, 10))
        site.forget_identity(2)
        site.send_observations(create_tracklet(3, "door", 3, 20))
        site_data = read_site_data(site.redis_context)
    assert all([*site_data.values(), *site_data["streams"]])
    return site_data


def test_move_to_server_and_back_keeps_site_data(site_data, run_crosscam, redis_url, tmp_path):
    for options, url in (((), redis_url), (("--to-private",), None)):
        result = run_crosscam("move-redis", "--data-dir", tmp_path / "data", "--redis", redis_url, "--json", *options)
        assert result.returncode == 0, result.stderr
        assert json.loads(result.stdout) == {"watches": 1}
        assert [path.name for path in (tmp_path / "data").glob("redis*")] == ([] if url else ["redis"])
        with SiteStorage(tmp_path / "data", url).open_redis() as redis_context:
            assert read_site_data(redis_context) == site_data
    with open_redis_context(redis_url, "shop", None) as redis_context:
        assert redis_context.client.keys("*watch*") == []


@pytest.mark.parametrize("is_running", [False, True], ids=["other site", "running worker"])
def test_refused_move_changes_nothing(site_data, redis_url, tmp_path, is_running):
    with open_redis_context(redis_url, "shop", None) as target, SiteStorage(tmp_path / "data").open_redis() as source:
        origin_key = target.store.ensure_origin()
        with (
            WorkerHeartbeat(source, "ingest", "test") if is_running else nullcontext(),
            pytest.raises(CrosscamError, match="is running" if is_running else "already holds another site"),
        ):
            move_site(tmp_path / "data", redis_url, to_private=False)
        assert (read_site_data(source), target.store.read_origin()) == (site_data, origin_key)
