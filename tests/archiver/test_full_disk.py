"""A data directory on a small, dedicated file system. The test runs this file in a mount namespace."""

import contextlib
import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from crosscam.archive.disk import is_disk_full
from crosscam_workers.ingest.outbox import Outbox
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
from crosscam_workers.runtime.site_storage import SiteStorage
from footage import wait_until
from people import create_tracklet
from running import create_synthetic_site, open_running_site


def create_crops(running_site, people):
    crops = [create_tracklet(person, "door", person, running_site.start + person, 0.5)[0] for person in people]
    return [dataclasses.replace(crop, crop_jpeg=os.urandom(30_000)) for crop in crops]


def list_first_crops(count):
    return [create_tracklet(person, "door", person, person, 0.5)[0] for person in range(1, count + 1)]


def fill_disk(directory):
    with contextlib.suppress(OSError), (directory / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(2**20))


def check_recovery(disk):
    """Fill the disk under a running site. Expiry must free space, and the buffered work must then be archived."""
    with (
        open_running_site(disk / "data", matcher={"gallery_seconds": 60}) as running_site,
        running_site.run_role_threads(),
    ):
        ingest = WorkerHeartbeat(running_site.redis_context, "ingest", "test")
        with Outbox(ingest, 3600) as outbox:
            for first in range(1, 151, 10):  # Redis's log of these alone is larger than the disk
                outbox.put_work(create_crops(running_site, range(first, first + 10)))
                wait_until(lambda first=first: len(running_site.read_archived_identities()) == first + 9, 30)
            expiry_time = running_site.redis_context.clock() + 5
            running_site.archive.execute("UPDATE sightings SET stored = ? - 7 * 86400 WHERE id <= 140", expiry_time)
            fill_disk(disk)
            outbox.put_work(create_crops(running_site, range(151, 161)))
            wait_until(lambda: f"the disk of {disk / 'data'} is full" in (ingest.problem or ""), 30)
            wait_until(
                lambda: [track for _, track in running_site.read_archived_identities()] == list(range(141, 161)), 60
            )
    assert not is_disk_full(disk)


def check_restart(disk):
    """Start a site on a full disk with a shorter retention. It must delete the expired rows."""
    with open_running_site(disk / "data") as running_site:
        running_site.process_observations(
            [dataclasses.replace(crop, crop_jpeg=os.urandom(30_000)) for crop in list_first_crops(80)]
        )
        running_site.archive.execute("UPDATE sightings SET stored = stored - 2 * 86400 WHERE id < 80")
        running_site.archive.connection.close()
    fill_disk(disk)
    storage = SiteStorage(disk / "data", None, create_synthetic_site(archive={"days": 1}))
    with (
        storage.open_redis(create=True) as redis_context,
        storage.open_writable_archive(redis_context, storage.load_site(redis_context, is_role=True)) as archive,
    ):
        assert archive.fetch_value("SELECT count(*) FROM sightings") == 1
    assert not is_disk_full(disk)


@pytest.mark.parametrize("check", [check_recovery, check_restart])
def test_archiver_frees_space_on_full_disk(check, tmp_path):
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=14m tmpfs "$0" && exec "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("needs unshare, for a small file system")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [*mount, sys.executable, __file__, check.__name__, tmp_path]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
