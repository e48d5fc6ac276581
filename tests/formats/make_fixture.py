"""Write a fixture of this release's storage formats from the demo scene: make_fixture.py NEW_DIRECTORY

Run it once for each release that changes a format, and never on an existing directory.
"""

import dataclasses
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import msgpack
import yaml

from crosscam.archive.database import ARCHIVE_FILE
from crosscam.archive.removal import vacuum_archive
from crosscam.config.site import Site
from crosscam.inference.device import choose_device
from crosscam.redis_store.work_stream import encode_work, publish_work
from crosscam_workers.matcher.role import MatcherJob
from crosscam_workers.offline.demo.scene import write_demo_videos
from crosscam_workers.offline.offline_ingest import ingest_offline
from crosscam_workers.runtime.lazy_models import LazyModels
from crosscam_workers.runtime.models import load_models
from crosscam_workers.runtime.site_storage import SiteStorage
from crosscam_workers.services.supervisor import Supervisor


def main(output_directory, work_directory):
    output_directory.mkdir()
    cameras, data = (
        [{"source": str(video)} for video in write_demo_videos(work_directory, seconds=7)[:2]],
        work_directory / "data",
    )
    (work_directory / "site.yaml").write_text(yaml.safe_dump({"cameras": cameras}))
    for arguments in (["run", "--config", work_directory / "site.yaml"], ["watch", "add", "--identity", "1"]):
        subprocess.run([Path(sys.executable).with_name("crosscam"), *arguments, "--data-dir", data], check=True)
    storage = SiteStorage(data)
    site = Site.model_validate({"cameras": cameras})
    observations = ingest_offline(site, load_models(site, choose_device(), [])).observations
    with storage.open_redis() as redis_context:
        client, keys, start = redis_context.client, redis_context.keys, redis_context.clock() - 10
        encoded_work = [
            encode_work(dataclasses.replace(crop, time=start + crop.time, since=start + crop.since))
            for crop in observations
        ]
        publish_work(client, keys, encoded_work[:5], 3600, start)
        with Supervisor(redis_context, models := LazyModels(site), threading.Event()) as supervisor:
            supervisor.start_matcher(MatcherJob(lambda: site, models))
        publish_work(client, keys, encoded_work[5:7], 3600, start)
        readers = {b"string": client.get, b"hash": client.hgetall, b"stream": client.xrange}
        readers[b"zset"] = lambda key: dict(client.zrange(key, 0, -1, withscores=True))
        readers[b"set"] = lambda key: sorted(client.smembers(key))
        stored = {key: (client.type(key), readers[client.type(key)](key)) for key in sorted(client.scan_iter())}
    (output_directory / "redis.msgpack").write_bytes(msgpack.packb(stored))
    vacuum_archive(storage.archive)
    shutil.copy(data / ARCHIVE_FILE, output_directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_path:
        main(Path(sys.argv[1]), Path(temporary_path))
