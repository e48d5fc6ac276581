import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import settings

from crosscam.common.process_state import NO_TELEMETRY_VARIABLES
from crosscam.config.site import DETR_MODEL_NAME
from crosscam.detection.models import DetectorUnavailableError, resolve_detector_model
from crosscam_workers.offline.demo.scene import write_demo_videos
from crosscam_workers.runtime.private_redis import start_private_redis
from running import open_running_site

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"
COMMAND = str(Path(sys.executable).with_name("crosscam"))


@pytest.fixture(scope="session")
def shared_directory():
    if not (SHARED_DIRECTORY / "data").is_dir():
        pytest.skip("needs the research data in ../shared")
    return SHARED_DIRECTORY


@pytest.fixture(scope="session")
def run_crosscam():
    def run_command(*arguments, **options):
        return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options)

    return run_command


def pytest_configure():
    os.environ.update(NO_TELEMETRY_VARIABLES)  # for the tests that import a dependency themselves
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # torch's thread pool is very slow under CPU contention
    if (SHARED_DIRECTORY / "models").is_dir():
        os.environ.setdefault("CROSSCAM_MODELS", str(SHARED_DIRECTORY / "models"))
    settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
    settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def isolate_data_directory(tmp_path_factory):
    """Prevent a command without `--data-dir` from using the developer's own data directory."""
    for name in ("CROSSCAM_DATA", "CROSSCAM_REDIS", "CROSSCAM_TOKEN"):
        os.environ.pop(name, None)
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture
def redis_url():
    with start_private_redis() as url:
        yield url


@pytest.fixture(scope="session")
def scene_videos(tmp_path_factory):
    """The first nine seconds of the demo recordings: entrance, hall and yard."""
    return write_demo_videos(tmp_path_factory.mktemp("scene"), seconds=9)


@pytest.fixture(scope="session")
def detector_settings():
    """The default detector if its weights are available, and otherwise DETR at a low resolution and frame rate."""
    for candidate in ({"model": "yolo26n.pt"}, {"model": DETR_MODEL_NAME, "size": 320, "fps": 3}):
        with contextlib.suppress(DetectorUnavailableError):
            resolve_detector_model(candidate["model"])
            return candidate
    pytest.skip("no detector weights can be found or downloaded")


@pytest.fixture
def write_site_file(tmp_path, detector_settings):
    def write_file(*cameras, **sections):
        cameras = [camera if isinstance(camera, dict) else {"source": str(camera)} for camera in cameras]
        path = tmp_path / "site.yaml"
        path.write_text(yaml.safe_dump({"cameras": cameras, "detector": detector_settings, **sections}))
        return path

    return write_file


@pytest.fixture
def running_site(tmp_path):
    with open_running_site(tmp_path / "data") as site:
        yield site
