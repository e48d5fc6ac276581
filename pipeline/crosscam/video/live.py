"""Reading frames from a network stream or a local device, with automatic reconnection."""

import math
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from joblib import cpu_count

from crosscam.config.site import CameraSettings
from crosscam.errors import CrosscamError
from crosscam.video.frame import Frame
from crosscam.video.health import describe_frame_error
from crosscam.video.reader_state import ReaderState
from crosscam.video.receiver import PacketReceiver
from crosscam.video.timeline import LiveTimeline

_MAX_PACKET_AGE_SECONDS = 0.8
_KEY_FRAME_TIMEOUT_SECONDS = 10.0
_MAX_CLOCK_OFFSET_SECONDS = 300
# All cameras share one thread per core, in FIFO order. One thread per camera would starve the analysis.
_decode_pool = ThreadPoolExecutor(cpu_count(), "decode")


def check_live_offset(settings: CameraSettings) -> None:
    """Reject a `clock_offset` that would shift the matcher's time far enough to expire identities early."""
    if abs(settings.clock_offset) > _MAX_CLOCK_OFFSET_SECONDS:
        raise CrosscamError(
            f"camera '{settings.label}': clock_offset must be within ±{_MAX_CLOCK_OFFSET_SECONDS} s for a live camera, "
            f"whose frames are timestamped on arrival; got {settings.clock_offset:g}"
        )


def read_live_frames(
    settings: CameraSettings, clock: Callable[[], float], state: ReaderState
) -> Generator[Frame, None, None]:
    """Yield frames until `state.stop` is set.

    A packet older than `_MAX_PACKET_AGE_SECONDS` is dropped, as are its dependants up to the next key frame.
    """
    name, timeline, frame_number = settings.label, LiveTimeline(), 0
    last_stale_time, last_slot = -math.inf, -math.inf
    with closing(PacketReceiver(name, settings.source, state)) as receiver:
        for received in receiver.iterate_packets():
            check_live_offset(settings)  # an HTTP URL is known to be live only once a packet arrives
            age_seconds = time.monotonic() - received.release_time
            slot, previous_slot = state.compute_slot(received.release_time), last_slot
            last_slot = slot
            if age_seconds > _MAX_PACKET_AGE_SECONDS:
                last_stale_time = received.release_time
            elif last_stale_time > -math.inf and (received.packet.is_keyframe or received.decoder.is_intra_only):
                received.decoder.flush_buffers()
                last_stale_time = -math.inf
            if received.release_time - last_stale_time < _KEY_FRAME_TIMEOUT_SECONDS:
                frame_number += 1
                state.dropped_count += slot > previous_slot
                continue
            arrival_time = clock() - age_seconds - received.delay_seconds + settings.clock_offset
            try:
                decoded_frames = _decode_pool.submit(received.decoder.decode_packet, received.packet).result()
            except Exception as error:
                state.frame_errors.put(describe_frame_error(error))
                continue
            for decoded in decoded_frames:
                receiver.record_decoded_frame(received.decoder)
                frame_number += decoded.frame_count
                capture_time = timeline.compute_capture_time(decoded.timestamp, arrival_time)
                yield Frame(name, frame_number, capture_time, decoded.image, settings.ignore)
