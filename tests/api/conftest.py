from dataclasses import dataclass

import cv2
import numpy as np
import pytest

from crosscam.detection.models import DetectorUnavailableError, resolve_detector_model
from crosscam_workers.offline.demo.figures import load_sprites


@dataclass(frozen=True)
class FrameRenderer:
    """Renders the demo's sprites on a grey background, so that their boxes are known exactly."""

    crops: list[np.ndarray]
    """In BGR."""

    def render_frame(self, left_by_sprite):
        frame, boxes = np.full((240, 480, 3), 150, np.uint8), []
        for sprite, left in left_by_sprite.items():
            height, width = self.crops[sprite].shape[:2]
            frame[40 : 40 + height, left : left + width] = self.crops[sprite]
            boxes.append([left, 40, left + width, 40 + height])
        return frame, np.array(boxes, float).reshape(-1, 4)


@pytest.fixture(scope="session")
def renderer():
    crops = []
    for sprite in load_sprites():
        scaled = cv2.resize(sprite, (round(sprite.shape[1] * 160 / sprite.shape[0]), 160), interpolation=cv2.INTER_AREA)
        rgb = 255 * scaled[..., :3] * scaled[..., 3:] + 150 * (1 - scaled[..., 3:])
        crops.append(rgb[..., ::-1].clip(0, 255).astype(np.uint8))
    return FrameRenderer(crops)


@pytest.fixture(scope="session")
def yolo_weights():
    try:
        return resolve_detector_model("yolo26n.pt").path
    except DetectorUnavailableError:
        pytest.skip("needs yolo26n.pt")
