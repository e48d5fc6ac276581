"""Effects of importing and using Crosscam on the host program's state. Each test needs a new interpreter."""

import os
import subprocess
import sys
from importlib.metadata import version

from crosscam.common.process_state import NO_TELEMETRY_VARIABLES


def run_python(code, directory):
    environment = {name: value for name, value in os.environ.items() if name not in NO_TELEMETRY_VARIABLES}
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=directory, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr


def test_import_changes_no_variable_and_loads_no_dependency(tmp_path):
    code = """
import os, sys
environment = dict(os.environ)
import crosscam
assert not {"numpy", "pydantic", "openvino_telemetry"} & set(sys.modules)
import crosscam.client
assert "numpy" not in sys.modules and not hasattr(crosscam, "Tracker")
assert dict(os.environ) == environment
"""
    run_python(code, tmp_path)


def test_use_restores_host_settings_and_keeps_telemetry_off(tmp_path):
    code = """
import os, sys
import cv2, numpy as np, scipy.linalg, threadpoolctl
os.environ["YOLO_AUTOINSTALL"] = "1"
cv2.setNumThreads(3)
threadpoolctl.threadpool_limits(2, "blas")
blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
def get_state():
    return dict(os.environ), cv2.getNumThreads(), blas.info(), np.get_printoptions()
expected = get_state()

from crosscam import MultiCameraTracker
tracker, frame = MultiCameraTracker(device="cpu"), np.zeros((200, 200, 3), np.uint8)
results = [tracker.update("door", frame, time, boxes=[[10, 10, 60, 150]]) for time in (0, 0.2)]
assert len(tracker.finish()["frame"]) == 2
assert not {"crosscam_workers", "redis", "torch", "openvino_telemetry"} & set(sys.modules)
results[1].to_ultralytics(frame)
assert get_state() == expected and not os.listdir()

assert "stub" in sys.modules["openvino.tools.ovc.telemetry_utils"].tm.__name__
assert not (sys.modules["ultralytics.utils"].ONLINE or sys.modules["ultralytics.utils"].AUTOINSTALL)
"""
    run_python(code, tmp_path)


def test_version_is_that_of_distribution(run_crosscam):
    from crosscam import __version__

    assert __version__ == version("crosscam")
    assert run_crosscam("--version").stdout == f"crosscam {__version__}\n"
