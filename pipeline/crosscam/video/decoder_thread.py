"""A thread that decodes one camera into a bounded frame queue."""

import math
import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing

from crosscam.errors import CrosscamError
from crosscam.video.frame import Frame, FrameReader
from crosscam.video.health import CameraHealth, describe_frame_error
from crosscam.video.reader_state import ReaderState

_QUEUE_CAPACITY = 2


class DecoderThread:
    def __init__(
        self,
        reader: FrameReader,
        state: ReaderState,
        max_seconds: float,
        clock: Callable[[], float],
        condition: threading.Condition,
    ) -> None:
        """Start the thread. `condition` guards `queue`, and is notified when a frame is queued or the reader ends."""
        self.reader, self.queue = reader, deque[Frame]()
        self.has_ended, self.footage_seconds = False, 0.0
        self.failure: Exception | None = None
        self._state, self._max_seconds, self._clock, self._condition = state, max_seconds, clock, condition
        self._free_capacity = threading.Semaphore(_QUEUE_CAPACITY)
        self._delivered_count = self._dropped_count = 0
        self._last_frame_time: float | None = None
        self._thread = threading.Thread(target=self._run, name=f"decode {reader.name}", daemon=True)
        self._thread.start()

    def pop_frame(self) -> Frame:
        self._delivered_count += 1
        self._free_capacity.release()
        return self.queue.popleft()

    def stop(self) -> None:
        self._state.stop.set()
        self._free_capacity.release()

    def join(self) -> None:
        self._thread.join()

    def report_error(self, error: Exception) -> None:
        """Handle an `error` from the analysis of a frame: a live camera reconnects, and a recording fails."""
        if self.reader.is_live:
            self._state.frame_errors.put(describe_frame_error(error))
        elif not self.failure:
            self.failure = CrosscamError(f"{self.reader.name}: {describe_frame_error(error)}")
            self.queue.clear()
            self.stop()

    def get_health(self) -> CameraHealth:
        state = self._state
        camera_state, problem = "ended" if self.has_ended else state.camera_state, state.problem
        if self.failure:  # a third-party exception's message may contain the URL's password
            problem = (
                str(self.failure)
                if isinstance(self.failure, CrosscamError)
                else f"{self.reader.name}: {type(self.failure).__name__}"
            )
        return CameraHealth(
            state="failed" if self.failure else camera_state,
            problem=problem,
            last_frame=self._last_frame_time,
            frames=self._delivered_count,
            dropped=self._dropped_count + state.dropped_count,
            damaged=state.damaged_count,
            reconnects=state.reconnect_count,
            queued=len(self.queue),
        )

    def _run(self) -> None:
        first_time, first_number, last_slot = None, 0, -math.inf
        try:
            with closing(self.reader.read_frames(self._state)) as frames:
                for frame in frames:
                    if first_time is None:
                        first_time, first_number = frame.time, frame.number
                    elapsed_seconds = frame.time - first_time
                    if self._state.stop.is_set() or elapsed_seconds >= self._max_seconds:
                        break
                    self._last_frame_time = self._clock()
                    mean_frame_seconds = elapsed_seconds / max(frame.number - first_number, 1)
                    self.footage_seconds = elapsed_seconds + mean_frame_seconds
                    if (slot := self._state.compute_slot(elapsed_seconds)) > last_slot:
                        last_slot = slot
                        self._enqueue_frame(frame)
        except Exception as error:
            self.failure = self.failure or error
        with self._condition:
            self.has_ended = True
            self._condition.notify_all()

    def _enqueue_frame(self, frame: Frame) -> None:
        if not self.reader.is_live:
            self._free_capacity.acquire()
        with self._condition:
            if self.failure:
                return
            if self.reader.is_live and not self._free_capacity.acquire(blocking=False):
                self.queue.popleft()
                self._dropped_count += 1
            self.queue.append(frame)
            self._condition.notify_all()
