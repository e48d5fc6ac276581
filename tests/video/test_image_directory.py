import threading
import time

import cv2
import numpy as np

from crosscam.config.site import CameraSettings
from crosscam.video.cameras import open_cameras
from crosscam.video.reader_state import ReaderState


def open_reader(source, **camera_settings):
    return open_cameras([CameraSettings(source=source, **camera_settings)], time.time, threading.Event())[0]


def test_corrupt_image_is_counted_and_skipped(tmp_path):
    for number in (1, 3):
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.zeros((8, 8), np.uint8))
    (tmp_path / "2.png").write_text("x")
    state = ReaderState()
    assert [frame.number for frame in open_reader(tmp_path).read_frames(state)] == [1, 3]
    assert state.damaged_count == 1


def test_images_are_read_in_natural_order_without_other_files(tmp_path):
    for prefix, number in (("Frame", 10), ("frame", 2), ("frame", 1)):
        cv2.imwrite(str(tmp_path / f"{prefix}{number}.PNG"), np.full((8, 8), number, np.uint8))
    for other_name in ("Thumbs.db", "._frame1.PNG"):
        (tmp_path / other_name).write_text("x")
    frames = open_reader(tmp_path, folder_fps=2).read_frames()
    assert [(frame.time, frame.to_rgb()[0, 0, 0]) for frame in frames] == [(0, 1), (0.5, 2), (1, 10)]
