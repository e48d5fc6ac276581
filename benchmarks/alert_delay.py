"""The latency of watchlist alerts on a live camera, from the crop's capture time to the subscriber.

Usage: alert_delay.py [SECONDS] (needs mediamtx)
The demo scene loops over RTSP, with every person on the watchlist. The capture time is the frame's arrival time on
the Redis server's clock, so the camera's encoding latency is not included.
"""

import base64
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml
from processes import start_with_console

from crosscam.client import Subscription
from crosscam_workers.offline.demo.scene import write_demo_videos
from crosscam_workers.runtime.private_redis import start_private_redis

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from footage import run_rtsp_camera


def main(directory, seconds):
    with (
        run_rtsp_camera(write_demo_videos(directory)[1], directory) as url,
        start_private_redis(directory / "data" / "redis") as redis_url,
    ):
        (directory / "site.yaml").write_text(
            yaml.safe_dump({"cameras": [{"source": url}], "alerts": {"visit_gap_seconds": 2}})
        )
        with start_with_console("run", "--config", directory / "site.yaml", "--data-dir", directory / "data") as (
            _,
            client,
        ):
            time.sleep(22)
            for person in client.get("/api/people").json():
                crop = base64.b64encode(client.get(f"/api/appearances/{person['portrait']}/crop.jpg").content).decode()
                client.post("/api/watchlist", json={"label": "demo", "pictures": [{"image": crop}]}).raise_for_status()
            start_time, latencies = time.time(), []
            with Subscription(redis_url) as subscription:
                while time.time() < start_time + seconds:
                    received_alerts = [
                        (alert, time.time())
                        for alert in subscription.poll()
                        if alert.since > start_time and not alert.withdraws
                    ]
                    latencies += [(now - alert.time, now - alert.since) for alert, now in received_alerts]
    for reference, column in zip(("its crop", "the start of its tracklet"), np.array(latencies).T, strict=True):
        print(
            "{} alerts, after {}: median {:.2f} s, 95% within {:.2f} s".format(
                len(column), reference, *np.percentile(column, [50, 95])
            )
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory), float(sys.argv[1]) if sys.argv[1:] else 120)
