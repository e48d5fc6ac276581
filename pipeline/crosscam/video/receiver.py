"""A thread that maintains a live camera's connection and queues its packets.

Packets are read from the socket on arrival, however slow decoding is. A backlog therefore builds up in the queue, where
its age is known, and not in the socket buffer, where it would be indistinguishable from a slow camera clock.
"""

import dataclasses
import itertools
import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from queue import Empty, SimpleQueue

import av

from crosscam.config.source import Source
from crosscam.errors import CrosscamError
from crosscam.video.container import get_video_stream, is_segmented
from crosscam.video.decoding import PacketDecoder
from crosscam.video.opening import is_web_recording
from crosscam.video.pacing import SegmentPacer
from crosscam.video.reader_state import ReaderState

log = logging.getLogger(__name__)
_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.5, 15.0
_FRAME_TIMEOUT_SECONDS = 30.0
_MAX_QUEUED_PACKETS = 2000
_MAX_MP4_PACKETS = 500_000
"""Per connection. FFmpeg retains about 150 bytes for each fragment of an MP4 stream until the stream is closed."""
_POLL_SECONDS = 0.2


class NotLiveError(Exception):
    """The URL serves a recording, not a live stream."""


@dataclass(frozen=True)
class ReceivedPacket:
    decoder: PacketDecoder
    """The decoder of the connection that delivered the packet."""
    packet: "av.Packet[av.VideoStream]"
    release_time: float
    """The `time.monotonic` value at which the packet was due for decoding."""
    delay_seconds: float = 0.0
    """For a segmented stream, the time from capture to `release_time`."""
    pacer: SegmentPacer | None = None
    position_seconds: float = 0.0
    """For a segmented stream, the result of `pacer.add_packet`."""


class PacketReceiver:
    def __init__(self, name: str, source: Source, state: ReaderState) -> None:
        self._name, self._source, self._state = name, source, state
        self._queue: SimpleQueue[ReceivedPacket | NotLiveError] = SimpleQueue()
        self._closed = threading.Event()
        self._backoff_seconds = self._error_backoff_seconds = _MIN_BACKOFF_SECONDS
        self._last_frame_time = 0.0
        self._decoder: PacketDecoder | None = None
        self._failed_decoder: PacketDecoder | None = None
        threading.Thread(target=self._run, name=f"receive {name}", daemon=True).start()

    def iterate_packets(self) -> Iterator[ReceivedPacket]:
        while not self._state.stop.is_set():
            try:
                received = self._queue.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            if isinstance(received, NotLiveError):
                raise received
            if received.decoder is self._failed_decoder or not self._state.frame_errors.empty():
                continue
            if pacer := received.pacer:
                release_time = pacer.compute_release_time(received.position_seconds, received.release_time)
                self._state.stop.wait(max(0, release_time - time.monotonic()))
                delay_seconds = release_time - pacer.estimate_capture_time(received.position_seconds)
                received = dataclasses.replace(received, release_time=release_time, delay_seconds=delay_seconds)
            yield received

    def record_decoded_frame(self, decoder: PacketDecoder) -> None:
        """Mark the connection of `decoder` as working. Packets alone do not show that, since they may be corrupt."""
        if decoder is self._decoder:
            self._backoff_seconds, self._last_frame_time = _MIN_BACKOFF_SECONDS, time.monotonic()
            if self._state.problem:
                log.info("%s: connected", self._name)
            self._state.camera_state, self._state.problem = "live", None

    def close(self) -> None:
        """Signal the thread to end, without joining it. If it is blocked on the network, it ends at its timeout."""
        self._closed.set()

    def _run(self) -> None:
        try:
            while True:
                connect_time = time.monotonic()
                reason = self._receive_packets()
                if frame_error := self._drain_frame_errors():
                    # Each decoded frame resets `_backoff_seconds`, so recurring frame errors need a separate backoff.
                    is_recurring = time.monotonic() - connect_time < _FRAME_TIMEOUT_SECONDS
                    self._backoff_seconds = self._error_backoff_seconds if is_recurring else _MIN_BACKOFF_SECONDS
                    self._error_backoff_seconds = min(2 * self._backoff_seconds, _MAX_BACKOFF_SECONDS)
                    reason, self._failed_decoder = frame_error, self._decoder
                self._decoder = None
                if self._closed.is_set():
                    return
                if reason != self._state.problem:
                    log.warning("%s: %s; trying again", self._name, reason)
                self._state.camera_state, self._state.problem = "reconnecting", reason
                if self._closed.wait(self._backoff_seconds):
                    return
                self._drain_frame_errors()  # from the closed connection's frames that were still being analysed
                self._backoff_seconds = min(2 * self._backoff_seconds, _MAX_BACKOFF_SECONDS)
                self._state.reconnect_count += 1
        except NotLiveError as error:
            self._queue.put(error)

    def _drain_frame_errors(self) -> str | None:
        latest_error = None
        while not self._state.frame_errors.empty():
            latest_error = self._state.frame_errors.get()
        return latest_error

    def _receive_packets(self) -> str:
        """Connect, queue packets until the connection ends, and return the reason that it ended."""
        try:
            with self._state.backend.open_source(self._source) as container:
                if is_web_recording(self._source, container):
                    raise NotLiveError
                self._decoder = PacketDecoder(container, self._state, is_slot_aligned=False)
                self._last_frame_time = time.monotonic()
                stream, pacer = get_video_stream(container), SegmentPacer() if is_segmented(container) else None
                packet_limit = _MAX_MP4_PACKETS if "mp4" in container.format.name else None
                for packet in itertools.islice(container.demux(stream), packet_limit):
                    if self._closed.is_set() or not self._state.frame_errors.empty():
                        break
                    if (now := time.monotonic()) - self._last_frame_time > _FRAME_TIMEOUT_SECONDS:
                        return f"no frame could be decoded for {_FRAME_TIMEOUT_SECONDS:g} s"
                    if packet.size and self._queue.qsize() < _MAX_QUEUED_PACKETS:  # an empty packet signals EOF
                        position = pacer.add_packet(_get_decoding_time(packet), now) if pacer else 0.0
                        self._queue.put(
                            ReceivedPacket(self._decoder, packet, now, pacer=pacer, position_seconds=position)
                        )
        except (av.ExitError, TimeoutError):
            return "the stream stalled"
        except (av.FFmpegError, OSError) as error:
            return str(error.strerror)
        except CrosscamError as error:
            return str(error)
        except NotLiveError:
            raise
        except Exception as error:  # a third-party exception's message may contain the URL's password
            return f"cannot read the stream: {type(error).__name__}"
        return "the stream ended"


def _get_decoding_time(packet: "av.Packet[av.VideoStream]") -> float | None:
    ticks = packet.pts if packet.dts is None else packet.dts
    return float(ticks * packet.time_base) if ticks is not None and packet.time_base else None
