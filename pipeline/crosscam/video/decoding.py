"""Decoding packets into images. Corrupt packets are counted, and frames that are not needed are skipped."""

import bisect
import math
from collections import deque
from dataclasses import dataclass

import av
from av.container import InputContainer

from crosscam.video.container import get_video_stream, has_timestamps
from crosscam.video.image import FrameImage
from crosscam.video.reader_state import ReaderState

# H.265 is excluded, because a higher temporal layer may refer to one of its "non-reference" frames.
_SKIPPABLE_CODECS = ("h264", "mpeg1video", "mpeg2video")
_MAX_REORDERED_FRAMES = 16
_PROGRESSIVE_FIELD_ORDER = 1  # FFmpeg's AV_FIELD_PROGRESSIVE; 0 is unknown


@dataclass(frozen=True)
class DecodedFrame:
    timestamp: float | None
    """The presentation timestamp (PTS), in seconds."""
    frame_count: int
    """One, plus the number of frames that were skipped directly before this one."""
    image: FrameImage


class PacketDecoder:
    """The decoder of a container's video stream. Another thread may demultiplex the packets and close the container."""

    def __init__(self, container: InputContainer, state: ReaderState, is_slot_aligned: bool) -> None:
        """`is_slot_aligned` is true if the consumer counts its slots from the PTS of this decoder's first frame.

        Otherwise one frame is kept in each half slot, so that every slot has a frame at any alignment.
        """
        self._is_slot_aligned = is_slot_aligned
        stream = get_video_stream(container)
        self._codec, self._state = stream.codec_context, state
        self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
        self._codec.thread_count = 1  # cameras are already decoded in parallel, and frame threading adds latency
        self._tick_seconds = float(stream.time_base) if has_timestamps(container) and stream.time_base else None
        self.is_intra_only = self._codec.codec.intra_only
        # AVI stores no PTS, and those that FFmpeg infers for its packets differ from those of the decoded frames.
        # In interlaced video, each field may be a separate packet.
        self._can_skip = self.is_intra_only or (
            self._codec.name in _SKIPPABLE_CODECS
            and container.format.name != "avi"
            and self._codec.field_order <= _PROGRESSIVE_FIELD_ORDER
        )
        self._frameless_packet_count = -math.inf
        """Consecutive packets that produced no frame, excluding those before the stream's first key frame."""
        self._first_pts: int | None = None
        self._latest_pts = self._previous_pts = -math.inf
        self._pending_pts: list[int] = []
        """The sorted PTS of the packets whose frames the decoder has not returned yet."""
        self._optional_pts: list[int] = []
        """The sorted PTS of the pending packets that may produce no frame: the redundant and the corrupt ones."""
        self._skipped_pts = deque[int](maxlen=2 * _MAX_REORDERED_FRAMES)
        """The latest PTS that were counted as skipped. After a timestamp outlier, their frames can still arrive."""
        self._overcount = 0

    def decode_packet(self, packet: "av.Packet[av.VideoStream]") -> list[DecodedFrame]:
        is_redundant = self._is_redundant(packet)
        if is_redundant:
            self._mark_optional(packet)
        if is_redundant and self.is_intra_only:
            return []
        self._codec.skip_frame = "NONREF" if is_redundant else "DEFAULT"
        try:
            with self._state.stopwatch("decode"):
                frames = self._codec.decode(packet)
        except av.FFmpegError:  # decoders report corrupt data with many error codes, including "not implemented"
            self._state.damaged_count += 1
            if self._can_skip and not is_redundant:
                self._mark_optional(packet)
            return []
        self._frameless_packet_count = 0 if frames else self._frameless_packet_count + (not is_redundant)
        # The H.265 decoder discards a corrupt packet without an error.
        is_discarded = self._frameless_packet_count > _MAX_REORDERED_FRAMES
        self._state.damaged_count += is_discarded or packet.is_corrupt or any(frame.is_corrupt for frame in frames)
        return [self._wrap_frame(frame) for frame in frames]

    def flush_buffers(self) -> None:
        """Discard the frames that are buffered for reordering, which are stale after a gap in the packets."""
        self._codec.flush_buffers()

    def _mark_optional(self, packet: "av.Packet[av.VideoStream]") -> None:
        if packet.pts is not None and self._tick_seconds:
            bisect.insort(self._optional_pts, packet.pts)

    def _is_redundant(self, packet: "av.Packet[av.VideoStream]") -> bool:
        """Record the packet as pending, and return whether an earlier frame is known to occupy its slot."""
        if packet.pts is None or packet.is_discard or not (self._tick_seconds and self._can_skip):
            return False
        if packet.pts <= self._latest_pts:  # the timestamps jumped backwards
            self._pending_pts, self._latest_pts, self._is_slot_aligned = [], -math.inf, False
        index = bisect.bisect_left(self._pending_pts, packet.pts)
        preceding_pts = self._pending_pts[index - 1] if index else self._latest_pts
        self._pending_pts.insert(index, packet.pts)
        if len(self._pending_pts) > 2 * _MAX_REORDERED_FRAMES and not self.is_intra_only:  # no frames are returned
            del self._pending_pts[0]
        if self._first_pts is None or preceding_pts == -math.inf:
            return False
        scale = self._tick_seconds * (1 if self._is_slot_aligned else 2)
        preceding_slot = self._state.compute_slot((preceding_pts - self._first_pts) * scale)
        return preceding_slot == self._state.compute_slot((packet.pts - self._first_pts) * scale)

    def _wrap_frame(self, frame: av.VideoFrame) -> DecodedFrame:
        image = self._state.backend.create_image(frame, self._pixel_aspect)
        if frame.pts is None or not self._tick_seconds:
            return DecodedFrame(None, 1, image)
        self._first_pts = frame.pts if self._first_pts is None else self._first_pts
        self._latest_pts = frame.pts
        del self._pending_pts[: bisect.bisect_right(self._pending_pts, frame.pts)]
        return DecodedFrame(frame.pts * self._tick_seconds, 1 + self._count_skipped_frames(frame.pts), image)

    def _count_skipped_frames(self, pts: int) -> int:
        """Return the number of frames skipped directly before `pts`. The total is exact despite timestamp outliers."""
        if pts in self._optional_pts:
            self._optional_pts.remove(pts)
        elif pts in self._skipped_pts:
            self._skipped_pts.remove(pts)
            self._overcount += 1
        has_jumped_back = pts < self._previous_pts
        skipped_count = len(self._optional_pts) if has_jumped_back else bisect.bisect_left(self._optional_pts, pts)
        self._skipped_pts.extend(self._optional_pts[:skipped_count])
        del self._optional_pts[:skipped_count]
        correction = min(skipped_count, self._overcount)
        self._overcount, self._previous_pts = self._overcount - correction, pts
        return skipped_count - correction
