"""The site clock: the Redis server's clock with its steps removed.

A worker that detects a step of the server's clock stores the correction that cancels it, and every process adds that
correction. It expires once no worker runs, so a restarted site adopts the server's time unchanged.
"""

import logging
import math
import time
from typing import Any

from crosscam.redis_store.keys import Keys
from crosscam.redis_store.lease import run_batch

log = logging.getLogger("crosscam.clock")
MIN_STEP_SECONDS = 1.0
_MAX_ROUND_TRIP_SECONDS = 0.5
_SLEW_RATE, _MAX_SLEWED_SECONDS = 0.05, 3600
"""A correction of up to an hour decays by 0.05 s per second. Slewing a larger one would shorten retention."""
_CORRECTION_TTL_SECONDS = 10
_ELAPSED_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
"""This clock advances during system suspend, so a suspend is not mistaken for a step."""


class SiteClock:
    """A callable that returns Unix time. Only the first call makes a request, so it also works during an outage."""

    def __init__(self, client: Any, keys: Keys) -> None:
        self._client, self._keys = client, keys
        self._stored_correction: bytes | None = None
        self._is_initialised = False

    def __call__(self) -> float:
        self._ensure_initialised()
        return time.monotonic() + self._offset

    @property
    def correction(self) -> float:
        """The site's time minus the server's."""
        self._ensure_initialised()
        return self._correction

    def get_server_time(self) -> float:
        """Return the server's uncorrected time, from which it derives stream entry ids."""
        return self() - self.correction

    def get_trim_time(self) -> float:
        """Return a time that overestimates the age of no stream entry, whether it was added before or after a step."""
        return min(self(), self.get_server_time())

    def synchronise(self) -> None:
        """Read the server's clock, and store a correction if it has stepped. Workers call this each second."""
        self._ensure_initialised()
        request_time = time.clock_gettime(_ELAPSED_CLOCK)
        server_time, stored_correction = self._read_server_time()
        response_time = time.clock_gettime(_ELAPSED_CLOCK)
        if response_time - request_time > _MAX_ROUND_TRIP_SECONDS:
            return
        expected_correction = response_time + self._elapsed_offset - server_time
        is_step = abs(expected_correction - _compute_correction(stored_correction, server_time)) > MIN_STEP_SECONDS
        if is_step and stored_correction in (
            None,
            self._stored_correction,
        ):  # otherwise another worker detected it first
            stored_correction = f"{expected_correction} {server_time}".encode()
            log.warning("%s", describe_correction(expected_correction))
        self._stored_correction = stored_correction
        self._set_time(server_time, _compute_correction(stored_correction, server_time))
        if stored_correction and self.correction:
            run_batch(
                self._client, self._keys, [("SET", self._keys.clock, stored_correction, "EX", _CORRECTION_TTL_SECONDS)]
            )

    def _ensure_initialised(self) -> None:
        """Read the server's clock lazily: a subscriber never needs it, and its Redis user may lack the permission."""
        if not self._is_initialised:
            server_time, self._stored_correction = self._read_server_time()
            self._set_time(server_time, _compute_correction(self._stored_correction, server_time))

    def _read_server_time(self) -> tuple[float, bytes | None]:
        with self._client.pipeline(transaction=False) as pipeline:
            stored_correction, (seconds, microseconds) = pipeline.get(self._keys.clock).time().execute()
        return seconds + microseconds / 1e6, stored_correction

    def _set_time(self, server_time: float, correction: float) -> None:
        self._correction = correction
        self._offset = server_time + correction - time.monotonic()
        self._elapsed_offset = server_time + correction - time.clock_gettime(_ELAPSED_CLOCK)
        self._is_initialised = True


def describe_correction(correction: float) -> str:
    direction = "behind" if correction > 0 else "ahead of"
    return (
        f"the Redis server's clock was set, and is {abs(correction):.0f} s {direction} the site's; "
        f"to adopt it at once, stop all workers for {_CORRECTION_TTL_SECONDS} s"
    )


def _compute_correction(stored_correction: bytes | None, server_time: float) -> float:
    """Return the slewed correction. `stored_correction` holds the correction and the server time at the last step."""
    correction, step_time = map(float, (stored_correction or b"0 0").split())
    if abs(correction) > _MAX_SLEWED_SECONDS:
        return correction
    return math.copysign(max(0.0, abs(correction) - _SLEW_RATE * max(0.0, server_time - step_time)), correction)
