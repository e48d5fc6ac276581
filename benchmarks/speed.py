"""Throughput, in real-time cameras, and peak memory of one `crosscam run` and its child processes.

Usage: speed.py ARGUMENTS_OF_RUN...
"""

import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

command = [Path(sys.executable).with_name("crosscam"), "run", *sys.argv[1:], "--json"]
start_time, peak_bytes = time.perf_counter(), 0
with tempfile.TemporaryFile() as output, psutil.Popen(command, stdout=output) as process:
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            peak_bytes = max(
                peak_bytes, sum(child.memory_info().rss for child in (process, *process.children(recursive=True)))
            )
        time.sleep(0.1)
    output.seek(0)
    summary = json.load(output)
print(
    f"{summary['footage_seconds'] / summary['seconds']:.1f} cameras; {summary['seconds']:.1f} s of processing, "
    f"{time.perf_counter() - start_time:.1f} s in total, {sum(os.times()[2:4]):.1f} s of CPU; "
    f"peak memory {peak_bytes / 1e6:.0f} MB"
)
