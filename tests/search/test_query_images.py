import importlib
import io

import numpy as np
import pytest
from PIL import Image

from crosscam.detection.detections import Detections
from crosscam.errors import CrosscamError
from crosscam.search.query_images import TooLargeError, crop_to_box, decode_query_image, select_person_boxes

UPRIGHT_IMAGE = np.zeros((60, 30, 3), np.uint8)
UPRIGHT_IMAGE[:30] = 200


def encode_image(image, image_format, **options):
    image.save(file := io.BytesIO(), image_format, **options)
    return file.getvalue()


def encode_rotated_image(image_format):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode_image(Image.fromarray(np.rot90(UPRIGHT_IMAGE)), image_format, exif=exif)


@pytest.mark.parametrize(
    "content",
    [
        encode_rotated_image("JPEG"),
        encode_rotated_image("WEBP"),
        encode_image(Image.fromarray(UPRIGHT_IMAGE).convert("RGBA"), "PNG"),
        encode_image(Image.fromarray(UPRIGHT_IMAGE).convert("L"), "JPEG", progressive=True),
        encode_image(Image.fromarray(UPRIGHT_IMAGE).convert("CMYK"), "JPEG"),
        encode_image(Image.fromarray(UPRIGHT_IMAGE).quantize(), "GIF"),
        encode_image(Image.fromarray(UPRIGHT_IMAGE[..., 0].astype(np.uint16) * 257), "PNG"),
    ],
    ids=["rotated JPEG", "rotated WebP", "alpha", "grey", "CMYK", "palette", "16 bits"],
)
def test_decode_query_image_normalises_orientation_and_colour_mode(content):
    assert np.abs(decode_query_image(content, "query").astype(int) - UPRIGHT_IMAGE).mean() < 6


def test_decode_query_image_fills_transparency_with_grey():
    assert (decode_query_image(encode_image(Image.new("RGBA", (9, 9), (255, 0, 0, 0)), "PNG"), "query") == 114).all()


def test_invalid_images_and_boxes_are_rejected_with_reason():
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (99, 99, 3), np.uint8))
    for content, reason in ((b"", "not an image"), (encode_image(noise, "JPEG")[:3000], "truncated")):
        with pytest.raises(CrosscamError, match=reason):
            decode_query_image(content, "query")
    for content in (bytes(25_000_001), encode_image(Image.new("1", (9000, 9000)), "PNG")):
        with pytest.raises(TooLargeError):
            decode_query_image(content, "query")
    for box, reason in (
        ((0, 0, -5, 9), "positive"),
        ((0, 0, float("nan"), 9), "positive"),
        ((90, 0, 20, 20), "30 × 60"),
    ):
        with pytest.raises(CrosscamError, match=reason):
            crop_to_box(UPRIGHT_IMAGE, box, "query")
    assert crop_to_box(UPRIGHT_IMAGE, (-5, -5, 25, 99), "query").shape == (60, 20, 3)


def test_non_image_is_rejected_after_ultralytics_is_imported():
    importlib.import_module("crosscam.detection.yolo")
    with pytest.raises(CrosscamError, match="not an image"):
        decode_query_image(b"some text", "query")


def test_select_person_boxes_sorts_left_to_right_and_drops_bystanders():
    boxes, scores = np.array([[60.0, 0, 90, 90], [0, 0, 20, 50], [30, 0, 40, 50]]), np.array([0.9, 0.8, 0.2])
    assert select_person_boxes(np.zeros((100, 200, 3)), Detections(boxes, scores)) == [(0, 0, 20, 50), (60, 0, 30, 90)]
    boxes[0, 0] = 10
    assert select_person_boxes(np.zeros((100, 100, 3)), Detections(boxes, scores)) == [(10, 0, 80, 90)]
