"""Queries about an open container and its video streams."""

import av
from av.container import InputContainer
from av.stream import Disposition

_STILL_DISPOSITIONS = Disposition.attached_pic | Disposition.timed_thumbnails
_IMAGE_CODECS = ("mjpeg", "png", "bmp", "webp", "gif")
_FRAGMENT_BRANDS = ("iso5", "iso6", "dash", "cmfc")
_PLACEHOLDER_CONTENT_LENGTH = 2**31 - 1
"""Some live servers send this Content-Length, or a greater one, for an endless response."""


def list_video_streams(container: InputContainer) -> list[av.VideoStream]:
    """Return the video streams except cover art and thumbnails. Streams with an image codec are sorted last."""
    streams = [stream for stream in container.streams.video if not stream.disposition & _STILL_DISPOSITIONS]
    return sorted(streams, key=lambda stream: not stream.codec_context or stream.codec_context.name in _IMAGE_CODECS)


def get_video_stream(container: InputContainer) -> av.VideoStream:
    return list_video_streams(container)[0]


def has_timestamps(container: InputContainer) -> bool:
    """Return False for raw streams and image sequences, for which FFmpeg synthesises timestamps at 25 fps."""
    return not (container.format.flags & av.format.Flags.no_timestamps.value or _is_image_sequence(container))


def is_segmented(container: InputContainer) -> bool:
    """Return whether a live stream in this format arrives in segments of seconds: HLS and fragmented MP4."""
    return container.format.name == "hls" or "mp4" in container.format.name


def is_finite(container: InputContainer) -> bool:
    """Return whether an HTTP response is a recording. A fragmented MP4's duration covers only what has been read."""
    byte_count = container.size or 0
    if container.format.name == "hls":
        return bool(container.duration)
    if "mp4" in container.format.name:
        brands = container.metadata.get("major_brand", "") + container.metadata.get("compatible_brands", "")
        is_indexed = get_video_stream(container).frames > 0 and not any(brand in brands for brand in _FRAGMENT_BRANDS)
        return byte_count > 0 or is_indexed
    is_snapshot = _is_image_sequence(container) or container.format.name == "mpjpeg"
    return bool(container.duration) or (0 < byte_count < _PLACEHOLDER_CONTENT_LENGTH and not is_snapshot)


def _is_image_sequence(container: InputContainer) -> bool:
    return container.format.name.startswith("image2") or container.format.name.endswith("_pipe")
