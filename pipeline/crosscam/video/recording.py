"""Reading frames from a video file. A damaged file is read as far as possible."""

import itertools
import logging
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer

from crosscam.config.site import CameraSettings
from crosscam.errors import CrosscamError
from crosscam.video.container import get_video_stream, has_timestamps
from crosscam.video.decoding import DecodedFrame, PacketDecoder
from crosscam.video.frame import Frame
from crosscam.video.opening import open_video
from crosscam.video.reader_state import ReaderState
from crosscam.video.timeline import RecordingTimeline
from crosscam.video.timestamp_outliers import (
    INITIAL_FRAME_COUNT,
    estimate_first_timestamp,
    find_cancelled_jumps,
    repair_timestamps,
)
from crosscam.video.truncation import is_truncated

log = logging.getLogger(__name__)


class VideoFileReader:
    is_live = False

    def __init__(self, settings: CameraSettings, start_time: float, skip_seconds: float = 0) -> None:
        self.name, self.source, self._ignored_zones = settings.label, settings.source, settings.ignore
        self._start_time, self._skip_seconds = start_time, skip_seconds
        with open_video(self.source) as container:
            stream, is_timed = get_video_stream(container), has_timestamps(container)
            stated_fps, guessed_fps = stream.codec_context.framerate, stream.guessed_rate or stream.average_rate
            self.duration_seconds = container.duration / av.time_base if container.duration and is_timed else None
            self._is_truncated = self.source.kind == "file" and is_truncated(container, Path(self.source.address))
        with closing(self._decode_frames(ReaderState())) as frames:
            first_frame = next(frames, None)
            later_timestamps = [frame.timestamp for frame in itertools.islice(frames, INITIAL_FRAME_COUNT - 1)]
        if not (first_frame and later_timestamps):
            diagnosis = "is truncated" if self._is_truncated else "is not a video"
            raise CrosscamError(
                f"{self.source} {diagnosis}: expected 2 or more frames, decoded {1 if first_frame else 0}"
            )
        self.size: tuple[int, int] | None = first_frame.image.size
        timestamps = [timestamp for timestamp in (first_frame.timestamp, *later_timestamps) if timestamp is not None]
        fps = (guessed_fps if timestamps else None) or settings.fps or stated_fps
        if not fps:
            raise CrosscamError(
                f"{self.source} has no timestamps and states no frame rate: set `fps` for this camera in a site file"
            )
        self._frame_seconds = 1 / float(fps)
        self._first_timestamp = None if first_frame.timestamp is None else estimate_first_timestamp(timestamps)
        self._starts_with_outlier = self._first_timestamp != first_frame.timestamp

    def read_frames(self, state: ReaderState | None = None) -> Generator[Frame, None, None]:
        state = state or ReaderState()
        if self._is_truncated:
            state.problem = "the file is truncated: it is shorter than its header states"
        timeline, frame_number, elapsed_seconds = None, 0, 0.0
        seek_timestamp, first_timestamp = None, self._first_timestamp
        if self._skip_seconds and first_timestamp is not None:
            seek_timestamp, first_timestamp = first_timestamp + self._skip_seconds, None
        is_slot_aligned = seek_timestamp is None and not self._starts_with_outlier
        decoded_frames = self._decode_frames(state, seek_timestamp, is_slot_aligned)
        for decoded in repair_timestamps(decoded_frames, self._frame_seconds, first_timestamp):
            if timeline is None:
                position_seconds = (decoded.timestamp or 0) - (self._first_timestamp or 0)
                timeline = RecordingTimeline(position_seconds, self._frame_seconds, lambda: self._cancelled_jumps)
                frame_number = 1 + round(position_seconds / self._frame_seconds)
            else:
                frame_number += decoded.frame_count
            elapsed_seconds = timeline.compute_capture_time(decoded.timestamp, decoded.frame_count)
            if elapsed_seconds >= self._skip_seconds:
                state.camera_state = "live"
                capture_time = self._start_time + elapsed_seconds
                yield Frame(self.name, frame_number, capture_time, decoded.image, self._ignored_zones)
            elif state.stop.is_set():
                return
        if state.problem:
            state.damaged_count = max(state.damaged_count, 1)
            log.warning("%s: %s; read %.1f s", self.source, state.problem, elapsed_seconds)
        elif state.damaged_count:
            state.problem = f"{state.damaged_count} damaged packets"
            log.warning("%s: %s", self.source, state.problem)

    @cached_property
    def _cancelled_jumps(self) -> list[float]:
        """Evaluated only at the first large forward jump, because it demultiplexes the whole file."""
        with open_video(self.source) as container:
            packets = self._read_packets(container, ReaderState())
            timestamps = (float(packet.pts * packet.time_base) for packet in packets if packet.pts is not None)
            return find_cancelled_jumps(timestamps, self._frame_seconds)

    def _decode_frames(
        self, state: ReaderState, seek_timestamp: float | None = None, is_slot_aligned: bool = True
    ) -> Generator[DecodedFrame, None, None]:
        with state.backend.open_source(self.source) as container:
            if seek_timestamp is not None:
                with suppress(av.FFmpegError):  # an unseekable source is decoded from its start
                    container.seek(int(seek_timestamp * av.time_base))
            decoder = PacketDecoder(container, state, is_slot_aligned)
            for packet in self._read_packets(container, state):
                yield from decoder.decode_packet(packet)

    def _read_packets(self, container: InputContainer, state: ReaderState) -> Iterator["av.Packet[av.VideoStream]"]:
        """Yield the video packets, and then one empty packet that flushes the decoder."""
        try:
            yield from (packet for packet in container.demux(get_video_stream(container)) if packet.size)
        except av.InvalidDataError:
            state.problem = state.problem or "the end of the file is damaged"
        except (av.FFmpegError, OSError) as error:
            raise CrosscamError(f"cannot read {self.source} to its end: {error.strerror}") from None
        yield cast("av.Packet[av.VideoStream]", av.Packet())
