"""Memory, disk and CPU use of the matcher, Redis and the archive over a simulated week of a 50-camera site.

Usage: long_run.py FEATURES.npz|MARKET_1501 [DAYS]
Each camera sees one person every 20 minutes. Retention is two days in the archive and one in the streams. Redis
assigns stream IDs from the real clock, so the trim threshold is converted to real time; the roles are otherwise
unmodified.
"""

import dataclasses
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from market_tracks import StubModels, SyntheticTracks, create_observations, load_crop_features
from threadpoolctl import threadpool_limits

from crosscam.archive.database import Archive
from crosscam.config.site import Site
from crosscam.redis_store import purging
from crosscam.redis_store.clock import SiteClock
from crosscam.redis_store.lease import Lease, build_key_expiry
from crosscam.redis_store.work_stream import encode_work, publish_work
from crosscam_workers.archiver.role import ArchiverSession
from crosscam_workers.matcher.role import MatcherJob, MatcherSession
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
from crosscam_workers.runtime.redis_context import open_redis_context

CAMERA_COUNT, STEP_SECONDS, TRACKS_PER_STEP = 50, 240, 10
SITE = Site(cameras=[{"source": f"{camera}.mp4"} for camera in range(CAMERA_COUNT)], archive={"days": 2})
JPEG_FIELDS = {"crop_jpeg": bytes(4000), "context_jpeg": bytes(8000)}


def main(features_path, day_count, directory):
    threadpool_limits(1, "blas")
    simulated_times, real_times, tracks = (
        [1e9],
        [time.time()],
        enumerate(SyntheticTracks(load_crop_features(features_path)), 1),
    )

    def build_simulated_retention(stream, seconds, now):
        return [
            ("XTRIM", stream, "MINID", round(1000 * np.interp(now - seconds, simulated_times, real_times))),
            build_key_expiry(stream, seconds),
        ]

    purging.build_stream_retention = build_simulated_retention
    with open_redis_context(None, "site", directory) as redis_context:

        class SimulatedClock(SiteClock):
            def __call__(self):
                return simulated_times[-1]

        redis_context = dataclasses.replace(
            redis_context, clock=SimulatedClock(redis_context.client, redis_context.keys)
        )
        leases = [Lease(redis_context.client, redis_context.keys, role, role) for role in ("archivist", "matcher")]
        assert all(lease.acquire() for lease in leases)
        archive, heartbeat = Archive(directory, create=True), WorkerHeartbeat(redis_context, "both", StubModels.tag)
        archiver = ArchiverSession(heartbeat, archive, SITE, StubModels(), leases[0])
        matcher = MatcherSession(heartbeat, MatcherJob(lambda: SITE, StubModels()), leases[1])
        print("day  process MB  Redis MB  disk MB  CPU ms per observation")
        for day in range(1, day_count + 1):
            start_cpu_seconds, observation_count = time.process_time(), 0
            for _ in range(86_400 // STEP_SECONDS):
                batch = []
                for index, (track, (_, features)) in zip(range(TRACKS_PER_STEP), tracks, strict=False):
                    since = simulated_times[-1] + STEP_SECONDS * index / TRACKS_PER_STEP
                    batch += create_observations(
                        features[:8], [None] * len(features[:8]), track % CAMERA_COUNT, track, since, 5, **JPEG_FIELDS
                    )
                simulated_times.append(simulated_times[-1] + STEP_SECONDS)
                real_times.append(time.time())
                observation_count += len(batch)
                publish_work(redis_context.client, redis_context.keys, map(encode_work, batch), 3600, real_times[-1])
                assert matcher.process_batch() and archiver.process_batch()
            memory_bytes, disk_bytes = (
                psutil.Process().memory_info().rss,
                sum(path.stat().st_size for path in directory.rglob("*") if path.is_file()),
            )
            megabytes = memory_bytes / 1e6, redis_context.client.info()["used_memory"] / 1e6, disk_bytes / 1e6
            print(
                "{:3} {:11.0f} {:9.1f} {:8.0f} {:10.2f}".format(
                    day, *megabytes, 1000 * (time.process_time() - start_cpu_seconds) / observation_count
                ),
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 7, Path(directory))
