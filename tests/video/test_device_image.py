import dataclasses
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import torch

from crosscam.config.site import CameraSettings
from crosscam.embedding.crop_sampler import download_crop
from crosscam.video.backend import SoftwareDecodeBackend, create_decode_backend
from crosscam.video.reader_state import ReaderState
from crosscam.video.recording import VideoFileReader
from devices import create_torch_device, needs_cuda, parametrize_torch_devices
from footage import write_video

COLOURS = np.array([[(230, 30, 30), (30, 200, 40), (20, 40, 220)], [(8, 8, 8), (246, 246, 246), (200, 160, 30)]], "u1")
MATRIX_NAMES = {1: "ITU709", 2: "ITU601", 6: "ITU601", 9: "BT2020", 10: "BT2020"}


def write_colour_chart(path, codec="libx264", pixel_format="yuv420p", matrix=2, colour_range=1, **tags):
    height, width = tags.get("size", (192, 288))
    chart = av.VideoFrame.from_ndarray(cv2.resize(COLOURS, (width, height), interpolation=cv2.INTER_NEAREST), "rgb24")
    frame = chart.reformat(format=pixel_format, dst_colorspace=MATRIX_NAMES[matrix], dst_color_range=colour_range)
    with av.open(str(path), "w") as video:
        stream = video.add_stream(
            codec, 10, {"x265-params": "log-level=none"} if codec == "libx265" else {}, width=width, height=height
        )
        context = stream.codec_context
        context.pix_fmt, context.colorspace, context.color_range = pixel_format, matrix, colour_range
        context.sample_aspect_ratio = tags.get("pixel_aspect", Fraction(1))
        if "rotation" in tags:
            stream.set_display_rotation(tags["rotation"])
        for frame.pts in range(3):
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


def read_images(path, backend):
    return [
        frame.image
        for frame in VideoFileReader(CameraSettings(source=path), 0).read_frames(ReaderState(backend=backend))
    ]


@parametrize_torch_devices
@pytest.mark.parametrize(
    "encoding",
    [
        {},
        {"matrix": 1},
        {"matrix": 1, "colour_range": 2},
        {"matrix": 6, "colour_range": 2},
        {"matrix": 9, "codec": "libx265", "pixel_format": "yuv420p10le"},
        {"matrix": 10},
        {"matrix": 1, "pixel_format": "yuv444p", "size": (191, 287)},
        {"matrix": 6, "codec": "mjpeg", "pixel_format": "yuvj422p", "colour_range": 2},
        {"codec": "mpeg4"},
        {"rotation": 90},
        {"rotation": 180},
        {"rotation": -90, "matrix": 1},
    ],
    ids=str,
)
def test_host_and_device_images_match_source_colours_and_rotation(tmp_path, device_kind, encoding):
    path = write_colour_chart(tmp_path / "chart.mov", **encoding)
    expected = np.rot90(COLOURS, encoding.get("rotation", 0) // 90).astype(int)
    host_image = read_images(path, SoftwareDecodeBackend())[1]
    device_image = read_images(path, create_decode_backend(create_torch_device(device_kind)))[1]
    assert device_image.get_device_array().device.type == device_kind
    for image in (host_image, device_image):
        assert image.to_rgb().shape[:2] == image.size
        centres = cv2.resize(image.to_rgb(), expected.shape[1::-1])
        assert np.abs(centres - expected).max() <= 4
    assert np.abs(device_image.resize((40, 50)).astype(int) - host_image.resize((40, 50))).mean() < 2
    assert np.abs(
        device_image.create_luma_thumbnail((24, 20)).astype(int) - host_image.create_luma_thumbnail((24, 20))
    ).mean() < 1 or "10le" in str(encoding)


@parametrize_torch_devices
@pytest.mark.parametrize(("rotation", "expected_shape"), [(0, (40, 60, 3)), (90, (80, 30, 3))])
def test_download_crop_rescales_non_square_pixels(tmp_path, device_kind, rotation, expected_shape):
    path = write_colour_chart(tmp_path / "chart.mp4", pixel_aspect=Fraction(2), rotation=rotation)
    for backend in (SoftwareDecodeBackend(), create_decode_backend(create_torch_device(device_kind))):
        assert download_crop(read_images(path, backend)[0], np.array([10, 20, 40, 60])).shape == expected_shape


@needs_cuda
def test_concurrent_nvdec_streams_match_software_decoder(tmp_path):
    path = write_video(tmp_path / "noise.mp4", frame_count=40, size=(720, 1280))
    device = create_torch_device("cuda")
    hardware, software = (
        create_decode_backend(dataclasses.replace(device, gpu_fraction=fraction)) for fraction in (1, 0)
    )
    assert hardware.description == "NVDEC"
    expected = [image.get_device_array() for image in read_images(path, software)]

    def compare_frames(_):
        frames = VideoFileReader(CameraSettings(source=path), 0).read_frames(ReaderState(backend=hardware))
        return [frame.image.get_device_array().eq(image).all() for frame, image in zip(frames, expected, strict=True)]

    with ThreadPoolExecutor(8) as pool:
        assert all(torch.stack(matches).all() for matches in pool.map(compare_frames, range(8)))


@needs_cuda
def test_streams_beyond_nvdec_capacity_are_decoded_in_software(tmp_path):
    source = CameraSettings(source=write_video(tmp_path / "noise.mp4", size=(240, 320))).source
    backend = create_decode_backend(dataclasses.replace(create_torch_device("cuda"), gpu_fraction=1e-9))
    for _ in range(2):  # closing a stream returns its capacity
        with ExitStack() as stack:
            containers = [stack.enter_context(backend.open_source(source)) for _ in range(2)]
            assert [next(container.decode(video=0)).format.name for container in containers] == ["cuda", "yuv420p"]
