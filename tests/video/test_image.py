import io
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from crosscam.common.text_drawing import render_text
from crosscam.config.site import CameraSettings
from crosscam.errors import CrosscamError
from crosscam.export.render import get_identity_colour, render_video
from crosscam.video.backend import SoftwareDecodeBackend, create_decode_backend
from crosscam.video.container import list_video_streams
from crosscam.video.image_directory import ImageDirectoryReader
from crosscam.video.reader_state import ReaderState
from crosscam.video.recording import VideoFileReader
from devices import create_torch_device, parametrize_torch_devices

WHITE_CORNER_IMAGE = np.zeros((48, 64, 3), np.uint8)
WHITE_CORNER_IMAGE[:16, :32] = 255


def write_still_video(path, pixels, options=None, configure=lambda stream: None):
    with av.open(str(path), "w") as video:
        stream = video.add_stream("libx264", 10, options, width=pixels.shape[1], height=pixels.shape[0])
        configure(stream)
        for frame in (*(av.VideoFrame.from_ndarray(pixels, "rgb24") for _ in range(3)), None):
            video.mux(stream.encode(frame))
    return VideoFileReader(CameraSettings(source=path), 0)


def read_host_and_device_images(reader, device_kind):
    backends = SoftwareDecodeBackend(), create_decode_backend(create_torch_device(device_kind))
    return [next(reader.read_frames(ReaderState(backend=backend))).image for backend in backends]


def assert_image_matches(image, expected):
    assert image.size == expected.shape[:2]
    assert np.abs(image.to_rgb().astype(int) - expected).mean() < 4
    assert ((image.create_luma_thumbnail(image.size) > 128) == (expected[..., 0] > 128)).mean() > 0.98


@parametrize_torch_devices
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("flip", ["hflip", "vflip"])
def test_mirrored_display_matrix_is_applied(tmp_path, device_kind, degrees, flip):
    reader = write_still_video(
        tmp_path / "a.mp4",
        WHITE_CORNER_IMAGE,
        None,
        lambda stream: stream.set_display_rotation(degrees, **{flip: True}),
    )
    for image in read_host_and_device_images(reader, device_kind):
        assert_image_matches(image, np.flip(np.rot90(WHITE_CORNER_IMAGE, degrees // 90), 1 if flip == "hflip" else 0))


@parametrize_torch_devices
def test_interlaced_frame_is_rebuilt_from_top_field(tmp_path, device_kind):
    fields = np.zeros((48, 64, 3), np.uint8)
    fields[::2, :32] = fields[1::2, 32:] = 255
    reader = write_still_video(tmp_path / "a.ts", fields, {"flags": "+ildct+ilme", "crf": "5"})
    for image in read_host_and_device_images(reader, device_kind):
        assert image.to_rgb()[:-1, :30].min() > 230 > 25 > image.to_rgb()[:-1, 34:].max()


@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation_is_applied_to_image_files_and_mjpeg(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    for number, suffix in enumerate(("jpg", "png", "webp", "tif")):
        Image.fromarray(WHITE_CORNER_IMAGE).save(tmp_path / f"{number}.{suffix}", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "1.png")))
    (tmp_path / "a.mjpeg").write_bytes((tmp_path / "0.jpg").read_bytes() * 2)
    readers = (
        ImageDirectoryReader(CameraSettings(source=tmp_path), 0),
        VideoFileReader(CameraSettings(source=tmp_path / "a.mjpeg", fps=5), 0),
    )
    frames = [frame for reader in readers for frame in reader.read_frames()]
    assert len(frames) == 6
    for frame in frames:
        assert_image_matches(frame.image, expected)


def write_video_with_cover_art(path, has_video):
    Image.new("RGB", (16, 16)).save(cover := io.BytesIO(), "JPEG")
    with av.open(str(path), "w") as output:
        cover_stream = output.add_stream("mjpeg", 10, width=16, height=16, pix_fmt="yuvj420p")
        cover_stream.disposition = av.stream.Disposition.attached_pic
        video = output.add_stream("libx264", 10, width=64, height=48) if has_video else None
        packet = av.Packet(cover.getvalue())
        packet.stream, packet.pts, packet.time_base = cover_stream, 0, Fraction(1, 10)
        output.mux(packet)
        for frame in (
            (*(av.VideoFrame.from_ndarray(WHITE_CORNER_IMAGE, "rgb24") for _ in range(3)), None) if video else ()
        ):
            output.mux(video.encode(frame))
    return CameraSettings(source=path)


@pytest.mark.parametrize(
    ("name", "expected_codecs"),
    [("a.mkv", ["h264", "mjpeg"]), ("a.mp4", ["h264"])],  # the Matroska muxer writes the cover as an ordinary track
)
def test_cover_art_is_not_selected_as_video_stream(tmp_path, name, expected_codecs):
    assert [
        frame.size for frame in VideoFileReader(write_video_with_cover_art(tmp_path / name, True), 0).read_frames()
    ] == [(48, 64)] * 3
    with av.open(str(tmp_path / name)) as container:
        assert [stream.codec_context.name for stream in list_video_streams(container)] == expected_codecs
    with pytest.raises(CrosscamError, match="not a video"):
        VideoFileReader(write_video_with_cover_art(tmp_path / name, False), 0)


def test_render_video_uses_square_pixels_and_draws_camera_name(tmp_path):
    def widen_pixels(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    reader = write_still_video(tmp_path / "入口.mp4", np.zeros((48, 64, 3), np.uint8), None, widen_pixels)
    render_video(
        tmp_path / "out.mp4", [reader], {"入口": np.array([[1.0, 1, 0, 32, 24, 48, 40]])}, lambda seconds: None
    )
    with av.open(str(tmp_path / "out.mp4")) as video:
        image = next(video.decode(video=0)).to_ndarray(format="rgb24")
    assert image.shape == (288, 768, 3)
    for row, column in ((240, 480), (192, 576)):  # the box's lower and right edges
        assert np.abs(image[row, column] - np.array(get_identity_colour(1))).max() < 70
    name = render_text("入口", 15)
    assert np.corrcoef(image[: len(name), 4 : 4 + name.shape[1], 1].ravel(), name.ravel())[0, 1] > 0.9
