"""Seconds from the start of `crosscam run` on a live camera to its first event, with the models cached.

Usage: first_event.py VIDEO (needs mediamtx; the video should show someone throughout)
"""

import sys
import tempfile
import time
from pathlib import Path

from processes import start_with_console

from crosscam.redis_store.connection import open_connection
from crosscam.redis_store.keys import Keys
from crosscam_workers.runtime.private_redis import start_private_redis

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from footage import run_rtsp_camera, wait_until

with tempfile.TemporaryDirectory() as directory, run_rtsp_camera(sys.argv[1], Path(directory)) as url:
    start_time = time.perf_counter()
    with (
        start_with_console("run", url, "--data-dir", directory),
        start_private_redis(Path(directory, "redis")) as redis_url,
        open_connection(redis_url) as client,
    ):
        wait_until(lambda: client.exists(Keys("site").events))
        print(f"{time.perf_counter() - start_time:.1f} s")
