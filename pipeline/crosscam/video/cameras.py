"""Creating a frame reader for each camera of a site."""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

from crosscam.config.site import CameraSettings
from crosscam.errors import CrosscamError
from crosscam.video.frame import Frame, FrameReader
from crosscam.video.image_directory import ImageDirectoryReader
from crosscam.video.live import check_live_offset, read_live_frames
from crosscam.video.opening import is_web_recording, open_video
from crosscam.video.reader_state import ReaderState
from crosscam.video.receiver import NotLiveError
from crosscam.video.recording import VideoFileReader

_MIN_SKIP_SECONDS = 1.0


def open_cameras(
    cameras: Sequence[CameraSettings], clock: Callable[[], float], stop: threading.Event | None = None
) -> list[FrameReader]:
    """Return a reader for each camera. An unreadable recording raises CrosscamError; an unreachable stream does not.

    `stop` ends a live reader whose `read_frames` is called without a `ReaderState`.
    """
    with ThreadPoolExecutor(max(len(cameras), 1)) as pool:
        live_flags = list(pool.map(_is_live, cameras))
    start_times = [camera.start.timestamp() for camera in cameras if camera.start]
    if start_times and any(live_flags):
        dated_name = next(camera.label for camera in cameras if camera.start)
        raise CrosscamError(
            f"camera '{dated_name}' cannot have a `start`, because camera '{cameras[live_flags.index(True)].label}' "
            "is live and the site therefore runs in real time"
        )
    default_start_time = clock() if any(live_flags) else min(start_times, default=0.0)

    def open_reader(camera: CameraSettings, is_live: bool) -> FrameReader:
        if is_live:
            check_live_offset(camera)
            return _RealTimeReader(camera, clock, default_start_time, stop)
        return _open_recording(camera, camera.start.timestamp() if camera.start else default_start_time)

    with ThreadPoolExecutor() as pool:
        return list(pool.map(open_reader, cameras, live_flags))


def open_camera(settings: CameraSettings, clock: Callable[[], float], start_time: float) -> FrameReader:
    """Return a reader for a real-time multiplexer. It opens the source when read, so errors appear in its health.

    A recording's first frame has `start_time`. If `clock()` is later, the frames before it are skipped.
    """
    return _RealTimeReader(settings, clock, start_time, None)


class _RealTimeReader:
    duration_seconds: float | None = None
    size: tuple[int, int] | None = None

    def __init__(
        self, settings: CameraSettings, clock: Callable[[], float], start_time: float, stop: threading.Event | None
    ) -> None:
        self.name, self.is_live = settings.label, settings.source.is_live
        self._settings, self._clock, self._start_time, self._stop = settings, clock, start_time, stop

    def read_frames(self, state: ReaderState | None = None) -> Generator[Frame, None, None]:
        state = state or ReaderState(stop=self._stop or threading.Event())
        if self.is_live:
            try:
                yield from read_live_frames(self._settings, self._clock, state)
            except NotLiveError:
                self.is_live, state.problem = False, None
        if not self.is_live:
            elapsed_seconds = self._clock() - self._start_time
            skip_seconds = elapsed_seconds if elapsed_seconds >= _MIN_SKIP_SECONDS else 0
            yield from _open_recording(self._settings, self._start_time, skip_seconds).read_frames(state)


def _open_recording(settings: CameraSettings, start_time: float, skip_seconds: float = 0) -> FrameReader:
    reader_class = ImageDirectoryReader if settings.source.is_directory else VideoFileReader
    return reader_class(settings, start_time + settings.clock_offset, skip_seconds)


def _is_live(camera: CameraSettings) -> bool:
    """Probe an HTTP URL, which can be a stream or a recording. An unreachable one counts as live."""
    if camera.source.kind != "stream" or not camera.source.address.startswith("http"):
        return camera.source.is_live
    try:
        with open_video(camera.source) as container:
            return not is_web_recording(camera.source, container)
    except CrosscamError:
        return True
