import os
import shutil
import stat
from pathlib import Path

import psutil
import pytest

from crosscam.errors import CrosscamError
from crosscam.redis_store.connection import open_connection
from crosscam.redis_store.purging import rewrite_files
from crosscam_workers.runtime.private_redis import find_server_program, start_private_redis
from footage import wait_until


@pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")
def test_directory_opens_after_redis_server_is_installed_or_removed(tmp_path, monkeypatch):
    with monkeypatch.context() as without_bundled:
        without_bundled.setattr("crosscam_workers.runtime.private_redis._find_bundled_server", lambda: None)
        with start_private_redis(tmp_path) as url, open_connection(url) as client:
            client.incr("starts")
    for expected, search_path in enumerate((str(tmp_path), os.environ["PATH"]), 2):
        monkeypatch.setenv("PATH", search_path)
        with start_private_redis(tmp_path) as url, open_connection(url) as client:
            assert client.incr("starts") == expected
            assert rewrite_files(client)


def test_snapshot_of_newer_redis_names_required_program(tmp_path, monkeypatch):
    (tmp_path / "appendonlydir").mkdir()
    (tmp_path / "appendonlydir" / "appendonly.aof.1.base.rdb").write_bytes(b"REDIS0012")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CrosscamError, match=r"only by redis-server 7\.4 or later"):
        find_server_program(tmp_path)


def test_private_server_is_user_only_and_leaves_no_files_or_process():
    with start_private_redis() as url, open_connection(url) as client:
        directory, info = Path(url.removeprefix("unix://")).parent, client.info()
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
        assert info["tcp_port"] == 0
    assert not directory.exists()
    with pytest.raises(ProcessLookupError):
        os.kill(info["process_id"], 0)


@pytest.mark.parametrize("name", ["short", "a long name with spaces " * 5])
def test_persistent_server_outlives_first_user_and_keeps_data(tmp_path, name):
    first = start_private_redis(tmp_path / name)
    url = first.__enter__()
    with start_private_redis(tmp_path / name) as second_url, open_connection(second_url) as client:
        first.__exit__(None, None, None)
        assert second_url == url
        client.set("kept", 1)
        server = client.info()["process_id"]
    wait_until(lambda: not psutil.pid_exists(server), 10)
    with start_private_redis(tmp_path / name) as url, open_connection(url) as client:
        assert client.get("kept") == b"1"


def test_persistent_server_restarts_after_crash(tmp_path):
    with start_private_redis(tmp_path) as url:
        with open_connection(url) as client:
            client.set("kept", 1)
            psutil.Process(client.info()["process_id"]).kill()

        def read_value():
            try:
                with open_connection(url) as client:
                    return client.get("kept")
            except CrosscamError:
                return None

        assert wait_until(read_value, 20) == b"1"
