import numpy as np
import pytest

from crosscam.config.site import DetectorSettings, Site
from crosscam.config.yaml_file import read_settings
from crosscam.detection.models import load_detector
from crosscam.errors import CrosscamError
from crosscam.inference.device import choose_device
from crosscam.video.frame import Frame
from crosscam.video.image import FrameImage

WHITE_IMAGE = np.full((256, 512, 3), 255, np.uint8)


def load_cpu_detector(path):
    return load_detector(DetectorSettings(model=str(path)), choose_device("cpu"))


def find_boxes(detector, camera, frame_number):
    return detector.detect_frames([Frame(camera, frame_number, 0, FrameImage(WHITE_IMAGE))], [None])[0]


def test_detections_file_gives_clipped_boxes_of_each_frame(tmp_path):
    (tmp_path / "det.txt").write_text("3,-1,500,20,30,40,0.5\n1,-1,10,20,30,40,0.9\n3,-1,10,20,30,40,0.01\n")
    detector = load_cpu_detector(tmp_path / "det.txt")
    boxes = [find_boxes(detector, "door", frame_number).boxes.tolist() for frame_number in (1, 2, 3)]
    assert boxes == [[[10, 20, 40, 60]], [], [[500, 20, 512, 60]]]
    with pytest.raises(CrosscamError, match="one camera, but there are 'door' and 'hall'"):
        detector.check_cameras(["door", "hall"])
    with pytest.raises(CrosscamError, match="cannot find people in other images"):
        detector.detect_images([WHITE_IMAGE])


@pytest.mark.parametrize(
    ("endings", "expected"), [(["", ""], [1, 1]), ([",-1,-1,-1,-1"] * 2, [1, 1]), ([",0", ",30"], [0.5, 1]), ([], [])]
)
def test_detections_file_scores_are_mapped_to_unit_range(tmp_path, endings, expected):
    (tmp_path / "det.txt").write_text("".join(f"1,-1,10,20,30,40{ending}\n" for ending in endings))
    assert find_boxes(load_cpu_detector(tmp_path / "det.txt"), "door", 1).scores == pytest.approx(expected)


def test_site_file_names_detections_directory_beside_it(tmp_path):
    (tmp_path / "boxes" / "door" / "det").mkdir(parents=True)
    (tmp_path / "boxes" / "door" / "det" / "det.txt").write_text("1,-1,10,20,30,40,0.9\n")
    (tmp_path / "site.yaml").write_text("cameras: [{source: door.mp4}]\ndetector: {model: boxes}")
    detector = load_cpu_detector(read_settings(tmp_path / "site.yaml", Site).detector.model)
    assert find_boxes(detector, "door", 1).scores.tolist() == [0.9]
    with pytest.raises(CrosscamError, match=r"no detections for 'hall': expected hall\.txt"):
        detector.check_cameras(["hall"])
