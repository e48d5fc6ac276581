"""Matcher throughput and latency through Redis, with a gallery of 100,000 observations.

Usage: matcher_load.py FEATURES.npz|MARKET_1501
First, the matcher drains backlogs at its maximum rate. Then it receives 200 observations per second, and each new
track's latency from Redis to its event is measured while the backlog's tracklets are being reclustered.
"""

import sys
import threading
import time

import numpy as np
from market_tracks import StubModels, SyntheticTracks, create_observations, load_crop_features

from crosscam.config.site import Site
from crosscam.redis_store.work_stream import encode_work, publish_work
from crosscam_workers.matcher.process_setup import dedicate_process
from crosscam_workers.matcher.role import MatcherJob
from crosscam_workers.runtime.redis_context import open_redis_context
from crosscam_workers.services.supervisor import Supervisor

CAMERA_COUNT, GALLERY_OBSERVATIONS, BACKLOG_OBSERVATIONS, STEADY_RATE, STEADY_SECONDS = 50, 100_000, 20_000, 200, 20
SITE = Site(cameras=[{"source": f"{camera}.mp4"} for camera in range(CAMERA_COUNT)], matcher={"gallery_size": 30_000})


def main(features_path):
    tracks, send_times, latencies = enumerate(SyntheticTracks(load_crop_features(features_path)), 1), {}, []

    def create_track(start_time):
        track, (_, features) = next(tracks)
        return create_observations(
            features, [None] * len(features), track % CAMERA_COUNT, track, start_time, 1e-3, crop_jpeg=bytes(5000)
        )

    def on_events(events):
        latencies.extend(
            time.perf_counter() - send_times[event.track]
            for event in events
            if event.kind == "appearance" and event.track in send_times
        )

    def measure_backlog_throughput(observation_count):
        entries, now = [], redis_context.clock()
        while len(entries) < observation_count:
            entries += map(encode_work, create_track(now - (observation_count - len(entries)) / 5000))
        publish_work(redis_context.client, redis_context.keys, entries, 3600, now)
        start_time = time.perf_counter()
        while redis_context.store.count_work_entries():
            time.sleep(0.02)
        return len(entries) / (time.perf_counter() - start_time)

    with (
        open_redis_context(None, "site", None) as redis_context,
        Supervisor(redis_context, StubModels(), threading.Event()) as supervisor,
    ):
        supervisor.start_matcher(MatcherJob(lambda: SITE, StubModels(), on_events=on_events))
        dedicate_process(supervisor.heartbeats[0])
        for gallery_count in range(0, GALLERY_OBSERVATIONS + 1, BACKLOG_OBSERVATIONS):
            throughput = measure_backlog_throughput(BACKLOG_OBSERVATIONS)
            print(f"after {gallery_count} observations: {throughput:.0f} per second", flush=True)
            redis_context.client.delete(redis_context.keys.journal)
        time.sleep(5)
        counts = supervisor.heartbeats[0].counts
        start_time, observation_count, initial_pending_count = time.perf_counter(), 0, counts["unreviewed_sightings"]
        while observation_count < STEADY_RATE * STEADY_SECONDS:
            track = create_track(redis_context.clock())
            send_times[track[0].track], observation_count = time.perf_counter(), observation_count + len(track)
            publish_work(redis_context.client, redis_context.keys, map(encode_work, track), 3600, redis_context.clock())
            time.sleep(max(0, start_time + observation_count / STEADY_RATE - time.perf_counter()))
        reclustered_count = initial_pending_count + len(send_times) - counts["unreviewed_sightings"]
    print(f"tracks reclustered: {reclustered_count / STEADY_SECONDS:.0f} per second")
    print(
        "latency in ms: median {:.0f}, 95% {:.0f}, 99% {:.0f}, maximum {:.0f}".format(
            *(1000 * np.percentile(latencies, [50, 95, 99, 100]))
        )
    )


if __name__ == "__main__":
    main(sys.argv[1])
