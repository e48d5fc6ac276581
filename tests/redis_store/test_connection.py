import subprocess
from functools import partial

import pytest

from crosscam.errors import CrosscamError
from crosscam.redis_store.connection import open_client, open_connection
from crosscam_workers.runtime.private_redis import find_server_program
from footage import find_free_port, is_listening, wait_until


def test_connection_rejects_eviction_policy(redis_url):
    open_client(redis_url).config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    with pytest.raises(CrosscamError, match="noeviction"), open_connection(redis_url):
        pass


def test_connection_rejects_cluster_and_sentinel(tmp_path):
    with pytest.raises(CrosscamError, match="Cluster and Sentinel are not supported"):
        open_client("redis+sentinel://127.0.0.1:1/site")
    (tmp_path / "sentinel.conf").touch()
    for mode, options in (("cluster", ["--cluster-enabled", "yes"]), ("sentinel", ["sentinel.conf", "--sentinel"])):
        port = find_free_port()
        address = [
            "--bind",
            "127.0.0.1",
            "--port",
            str(port),
            *["--cluster-port", str(find_free_port())] * (mode == "cluster"),
        ]
        with subprocess.Popen(
            [find_server_program(), *options, *address], cwd=tmp_path, stdout=subprocess.DEVNULL
        ) as server:
            try:
                wait_until(partial(is_listening, port), 20)
                with (
                    pytest.raises(CrosscamError, match=f"is in {mode} mode"),
                    open_connection(f"redis://127.0.0.1:{port}"),
                ):
                    pass
            finally:
                server.kill()
