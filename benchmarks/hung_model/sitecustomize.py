"""Fault injection: with this directory on PYTHONPATH, an analysis process's detector hangs on request.

It hangs once the directory in HANG_TRIGGER_DIRECTORY holds a file named after the process id.
"""

import os
import sys
import threading
from pathlib import Path

if "crosscam_workers.ingest.analysis.child" in sys.orig_argv:
    from crosscam.detection.detector import Detector

    original_execute_plans = Detector.execute_plans

    def execute_plans_or_hang(*arguments):
        if Path(os.environ["HANG_TRIGGER_DIRECTORY"], str(os.getpid())).exists():
            threading.Event().wait()
        return original_execute_plans(*arguments)

    Detector.execute_plans = execute_plans_or_hang
