import threading
import time
from contextlib import closing

import pytest

from crosscam.common.timing import Stopwatch
from crosscam.config.site import CameraSettings, Site
from crosscam.inference.device import choose_device
from crosscam.video.cameras import open_cameras
from crosscam.video.image import DecodedImage
from crosscam.video.multiplexer import FrameMultiplexer
from crosscam_workers.ingest.analysis.frame_loop import FrameLoop
from crosscam_workers.runtime.models import load_models
from footage import run_rtsp_camera, wait_until, write_video

FAULTY_SIZE = (32, 48)


@pytest.fixture(scope="module")
def create_loop(detector_settings):
    site = Site.model_validate({"cameras": [{"source": "-"}], "detector": detector_settings})
    models = load_models(site, choose_device("cpu"), [])
    return lambda: FrameLoop(site, models, Stopwatch())


def inject_image_error(monkeypatch, method):
    original = getattr(DecodedImage, method)

    def fail_if_faulty(image, *arguments):
        result = original(image, *arguments)
        if image.size == FAULTY_SIZE:
            raise ValueError("injected error")
        return result

    monkeypatch.setattr(DecodedImage, method, fail_if_faulty)


@pytest.mark.parametrize("method", ["create_luma_thumbnail", "to_rgb"])
def test_frame_error_fails_only_its_recording(tmp_path, monkeypatch, create_loop, method):
    paths = write_video(tmp_path / "faulty.mp4", size=FAULTY_SIZE), write_video(tmp_path / "good.mp4")
    readers, results = open_cameras([CameraSettings(source=path) for path in paths], time.time), []
    inject_image_error(monkeypatch, method)
    with closing(FrameMultiplexer(readers, 5, time.time, threading.Event())) as multiplexer:
        create_loop().run(multiplexer, 4, results.extend)
    assert [(result.camera, result.number) for result in results] == [("good", number) for number in range(1, 30, 2)]
    health = multiplexer.get_health()["faulty"]
    assert (health.state, health.problem) == (
        "failed",
        "faulty: a frame cannot be analysed: ValueError: injected error",
    )


@pytest.mark.parametrize("method", ["__init__", "to_rgb"])
def test_frame_error_reconnects_live_camera(tmp_path, monkeypatch, caplog, create_loop, method):
    stop, results = threading.Event(), []
    with run_rtsp_camera(write_video(tmp_path / "a.mp4", size=FAULTY_SIZE), tmp_path) as url:
        inject_image_error(monkeypatch, method)
        with closing(
            FrameMultiplexer(open_cameras([CameraSettings(name="faulty", source=url)], time.time), 5, time.time, stop)
        ) as multiplexer:
            loop = threading.Thread(target=create_loop().run, args=[multiplexer, 4, results.extend])
            loop.start()
            wait_until(
                lambda: "faulty: a frame cannot be analysed: ValueError: injected error; trying again" in caplog.text,
                30,
            )
            monkeypatch.undo()
            wait_until(
                lambda: (
                    results
                    and multiplexer.get_health()["faulty"].reconnects
                    and multiplexer.get_health()["faulty"].state == "live"
                ),
                30,
            )
            stop.set()
            loop.join()
