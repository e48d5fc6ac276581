"""Merging the frames of several cameras into one sequence."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from crosscam.common.timing import Stopwatch
from crosscam.errors import CrosscamError
from crosscam.video.backend import DecodeBackend, SoftwareDecodeBackend
from crosscam.video.decoder_thread import DecoderThread
from crosscam.video.frame import Frame, FrameReader
from crosscam.video.health import CameraHealth
from crosscam.video.reader_state import ReaderState

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class DecodeContext:
    """The objects that all decoder threads of a multiplexer share."""

    backend: DecodeBackend = field(default_factory=SoftwareDecodeBackend)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)


class FrameMultiplexer:
    """Delivers `fps` frames per second of each camera. Under load, a live camera drops frames and a recording blocks.

    If all cameras are recordings, frames are delivered in capture order. With a live camera or `is_open_ended`, the
    multiplexer runs in real time: recordings are paced by `clock`, and cameras are served round-robin, so that dropped
    frames are spread evenly.
    """

    def __init__(
        self,
        readers: Sequence[FrameReader],
        fps: float,
        clock: Callable[[], float],
        stop: threading.Event,
        max_seconds: float = math.inf,
        is_open_ended: bool = False,
        context: DecodeContext | None = None,
    ) -> None:
        """Start reading at most `max_seconds` of each camera. With `is_open_ended`, only `stop` ends the sequence."""
        self._fps, self._clock, self._stop, self._max_seconds = fps, clock, stop, max_seconds
        self._is_open_ended = is_open_ended
        self._context = context or DecodeContext()
        self.is_real_time = is_open_ended or any(reader.is_live for reader in readers)
        self._condition = threading.Condition()
        self._decoders: dict[str, DecoderThread] = {}
        """By camera name. In real time, the insertion order is the round-robin order."""
        self._removed_footage_seconds, self._is_closed = 0.0, False
        for reader in readers:
            self.add_reader(reader)

    def add_reader(self, reader: FrameReader) -> None:
        with self._condition:
            if reader.name in self._decoders:
                raise CrosscamError(f"there is already a camera named '{reader.name}'")
            state = ReaderState(self._fps, stopwatch=self._context.stopwatch, backend=self._context.backend)
            self._decoders[reader.name] = DecoderThread(reader, state, self._max_seconds, self._clock, self._condition)

    def remove_reader(self, name: str) -> None:
        """Stop the camera `name` and discard its queued frames. An unknown name is ignored."""
        with self._condition:
            if decoder := self._decoders.pop(name, None):
                decoder.stop()
                self._removed_footage_seconds += decoder.footage_seconds
                self._condition.notify_all()

    def report_error(self, name: str, error: Exception) -> None:
        """Report that the analysis of a frame of the camera `name` raised `error`. Other cameras are not affected."""
        with self._condition:
            if decoder := self._decoders.get(name):
                decoder.report_error(error)

    def get_health(self) -> dict[str, CameraHealth]:
        with self._condition:
            return {name: self._decoders[name].get_health() for name in sorted(self._decoders)}

    @property
    def dropped_counts(self) -> dict[str, int]:
        return {name: health.dropped for name, health in self.get_health().items()}

    @property
    def failure(self) -> Exception | None:
        """The exception of a camera that failed, if any. The other cameras continue."""
        with self._condition:
            return next((decoder.failure for decoder in self._decoders.values() if decoder.failure), None)

    @property
    def footage_seconds(self) -> float:
        with self._condition:
            return self._removed_footage_seconds + sum(decoder.footage_seconds for decoder in self._decoders.values())

    def read_batch(self, max_frame_count: int) -> list[Frame]:
        """Block for 1 to `max_frame_count` frames. Return an empty list once the sequence has ended or is stopped."""
        batch: list[Frame] = []
        with self._condition:
            while len(batch) < max_frame_count and not (self._stop.is_set() or self._is_closed):
                if decoder := self._select_round_robin() if self.is_real_time else self._select_earliest():
                    batch.append(decoder.pop_frame())
                elif (batch and self.is_real_time) or self._has_ended():
                    break
                else:
                    self._condition.wait(_POLL_SECONDS)
        return batch

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            decoders = list(self._decoders.values())
        for decoder in decoders:
            decoder.stop()
        for decoder in decoders:
            decoder.join()

    def _has_ended(self) -> bool:
        decoders = self._decoders.values()
        return not self._is_open_ended and all(decoder.has_ended and not decoder.queue for decoder in decoders)

    def _select_round_robin(self) -> DecoderThread | None:
        now = self._clock()
        for name, decoder in self._decoders.items():
            if decoder.queue and (decoder.reader.is_live or decoder.queue[0].time <= now):
                self._decoders[name] = self._decoders.pop(name)
                return decoder
        return None

    def _select_earliest(self) -> DecoderThread | None:
        if any(not decoder.queue and not decoder.has_ended for decoder in self._decoders.values()):
            return None
        ready_decoders = (decoder for decoder in self._decoders.values() if decoder.queue)
        return min(ready_decoders, key=lambda decoder: decoder.queue[0].time, default=None)
