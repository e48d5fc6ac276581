"""Reading a directory of image files as a camera."""

import logging
import math
from collections.abc import Generator
from pathlib import Path

from natsort import natsort_keygen, ns

from crosscam.common.dataset_files import DatasetFiles
from crosscam.config.site import CameraSettings
from crosscam.errors import CrosscamError
from crosscam.video.frame import Frame
from crosscam.video.image import FrameImage
from crosscam.video.reader_state import ReaderState

log = logging.getLogger(__name__)
compute_natural_sort_key = natsort_keygen(alg=ns.IGNORECASE)


class ImageDirectoryReader:
    """Yields the images directly in a directory, in natural sort order: `2.png` precedes `10.png`."""

    is_live = False

    def __init__(self, settings: CameraSettings, start_time: float, skip_seconds: float = 0) -> None:
        self.name, self._settings, self._start_time = settings.label, settings, start_time
        self._files = DatasetFiles(Path(settings.source.address))
        top_level_names = (name for name in self._files.list_images() if "/" not in name)
        self._file_names = sorted(top_level_names, key=compute_natural_sort_key)
        self._first_index = math.ceil(skip_seconds * settings.folder_fps)
        if not self._file_names:
            raise CrosscamError(f"the directory {settings.source} holds no images")
        first_frame = next(self._decode_images(ReaderState(), 0), None)
        if first_frame is None:
            raise CrosscamError(f"none of the {len(self._file_names)} images in {settings.source} can be decoded")
        self.duration_seconds: float | None = len(self._file_names) / settings.folder_fps
        self.size: tuple[int, int] | None = first_frame.size

    def read_frames(self, state: ReaderState | None = None) -> Generator[Frame, None, None]:
        state = state or ReaderState()
        yield from self._decode_images(state, self._first_index)
        if state.damaged_count:
            log.warning("%s: skipped %d damaged images; %s", self.name, state.damaged_count, state.problem)

    def _decode_images(self, state: ReaderState, first_index: int) -> Generator[Frame, None, None]:
        fps, last_slot = self._settings.folder_fps, -math.inf
        for index in range(first_index, len(self._file_names)):
            slot = state.compute_slot((index - first_index) / fps)
            if slot == last_slot and index < len(self._file_names) - 1:  # the last frame determines the duration
                continue
            try:
                with state.stopwatch("decode"):
                    image = FrameImage(self._files.read_image(self._file_names[index]))
            except CrosscamError as error:
                state.damaged_count, state.problem = state.damaged_count + 1, str(error)
                continue
            last_slot, state.camera_state = slot, "live"
            yield Frame(self.name, index + 1, self._start_time + index / fps, image, self._settings.ignore)
