"""Parsing and formatting of times and durations on the command line."""

import re
import time
from datetime import datetime, timedelta

from crosscam.common.timestamps import parse_timestamp
from crosscam.errors import CrosscamError

_MIN_ABSOLUTE_TIME = 365 * 86_400  # a smaller timestamp is an offset into recordings that have no start time
_MAX_OPTION_SECONDS = 10**9
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_DURATION_PATTERN = re.compile(r"(\d+(?:\.\d+)?) *([smhd])")


def format_time(seconds: float) -> str:
    if abs(seconds) < _MIN_ABSOLUTE_TIME:
        return "-" * (round(seconds) < 0) + str(timedelta(seconds=abs(round(seconds)))).removeprefix("0:")
    try:
        return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError, OSError):  # after the year 9999
        return f"{seconds:.0f} s"


def parse_time(text: str) -> float:
    """Parse an ISO date and time (local unless it has a zone), a duration before now, or a number of seconds."""
    try:
        value = time.time() - parse_duration(text) if _DURATION_PATTERN.fullmatch(text.strip()) else text
        return parse_timestamp(value, allow_local=True)
    except ValueError as error:
        raise CrosscamError(f"'{text}' is not a time: {error}") from None


def check_seconds(seconds: float) -> float:
    """Validate `--seconds`, as a Typer callback. Typer's own `min` and `max` accept NaN."""
    if not seconds <= _MAX_OPTION_SECONDS:
        raise CrosscamError(f"--seconds must be a number of at most {_MAX_OPTION_SECONDS}, got {seconds:g}")
    return seconds


def parse_duration(text: str) -> float:
    if not (match := _DURATION_PATTERN.fullmatch(text.strip())):
        raise CrosscamError(f"'{text}' is not a duration: expected a value such as 90s, 30m, 12h or 7d")
    return float(match[1]) * _SECONDS_PER_UNIT[match[2]]
