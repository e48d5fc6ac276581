"""Finding the input files of `crosscam index`, and classifying each as an image or a recording by its content."""

import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av

from crosscam.common.dataset_files import IMAGE_SUFFIXES
from crosscam.config.source import Source
from crosscam.errors import CrosscamError
from crosscam.search.query_images import is_image_file
from crosscam.video.container import get_video_stream
from crosscam.video.image_directory import compute_natural_sort_key
from crosscam.video.opening import open_video

_PLAYLIST_FORMATS = ("hls", "dash", "concat")


@dataclass(frozen=True)
class InputFile:
    path: Path
    frame: int | None = None
    """An image's 1-based index in its directory; None for a recording."""
    problem: str | None = None
    """The reason that the file cannot be indexed, if that is known before decoding."""


def find_input_files(paths: Sequence[Path], data_directory: Path) -> list[InputFile]:
    """Return every file under `paths`, at any depth and under any name, except those of `data_directory`."""
    input_files = [input_file for path in paths for input_file in _classify_files(path, data_directory)]
    if not input_files:
        raise CrosscamError(f"there are no images or recordings in {', '.join(map(str, paths))}")
    return input_files


def _classify_files(root: Path, data_directory: Path) -> Iterator[InputFile]:
    if not root.exists():
        raise CrosscamError(f"{root} does not exist")
    errors: list[OSError] = []
    paths = _list_files(root, data_directory, errors) if root.is_dir() else [root]
    image_counts = Counter[Path]()
    for path in sorted(paths, key=lambda path: (compute_natural_sort_key(str(path)), path)):
        try:
            is_image = _probe_is_image(path, is_explicit=path == root)
        except CrosscamError as error:
            yield InputFile(path, problem=str(error))
        else:
            image_counts[path.parent] += is_image
            yield InputFile(path, image_counts[path.parent] if is_image else None)
    yield from (InputFile(root, problem=f"cannot read {error.filename}: {error.strerror}") for error in errors)


def _list_files(root: Path, data_directory: Path, errors: list[OSError]) -> Iterator[Path]:
    visited = {data_directory.resolve()} - {root.resolve()}
    for directory, subdirectories, names in os.walk(root, onerror=errors.append, followlinks=True):
        if (target := Path(directory).resolve()) in visited:
            subdirectories.clear()
        else:
            visited.add(target)
            yield from (Path(directory, name) for name in names)


def _probe_is_image(path: Path, is_explicit: bool) -> bool:
    """Return True for an image and False for a recording. Raise CrosscamError for a file that is neither."""
    if not os.path.isfile(path):  # noqa: PTH113  # pathlib raises PermissionError
        raise CrosscamError(f"{path} is not a regular file, or is a broken link")
    has_image_suffix, is_image = path.suffix.lower() in IMAGE_SUFFIXES, is_image_file(path)
    if has_image_suffix and is_image:
        return True
    packet_count = 0
    try:
        container = open_video(Source("file", str(path)))
    except CrosscamError:
        if is_image or has_image_suffix:
            return True
        raise
    with container, suppress(av.FFmpegError):
        if container.format.name in _PLAYLIST_FORMATS and not is_explicit:
            raise CrosscamError(
                f"{path} is a playlist of other files: pass its path explicitly to index it instead of them"
            )
        packets = (packet for packet in container.demux(get_video_stream(container)) if packet.size)
        packet_count = len(list(itertools.islice(packets, 2)))
    return packet_count < 2 and (is_image or has_image_suffix)
