"""Parsing timestamps from command-line options, site files and HTTP requests."""

import re
from contextlib import suppress
from datetime import UTC, datetime

_MIN_DATETIME, _MAX_DATETIME = datetime(1900, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
_NUMBER_PATTERN = re.compile(r"[+-]?(?P<integer>\d+)(?:\.\d*)?|[+-]?\.\d+")
_DATE_TIME_PATTERN = re.compile(
    r"""(?P<date>\d{8}|\d{4}-\d\d-\d\d|\d{4}-?W\d\d-?\d)
    (?:(?:[T_]|\ +|-?(?!\d\d:))  # in 2027-01-02-05:00, the end could also be a UTC offset
        (?P<time>\d\d(?P<separator>[-:._]?)\d\d(?P=separator)\d\d(?:[.,]\d+)?|\d\d(?::?\d\d)?)
        \ ?(?P<zone>Z|[+-]\d\d(?::?\d\d)?)?
    )?""",
    re.VERBOSE,
)
_PLAUSIBLE_YEARS = range(1970, 2100)
"""A digit string that starts with any other year uses another field order, such as day first or a two-digit year."""
_AMBIGUOUS_FORMATS = {6: ("%y%m%d", "%Y%m"), 10: ("%Y%m%d%H",)}
_FORMAT_ERROR_MESSAGE = (
    "expected a date and time such as 2027-01-02T09:00:00+01:00 or 20270102090000Z, or seconds since 1970"
)


def parse_timestamp(value: object, *, allow_local: bool = False) -> float:
    """Return Unix seconds for a number, a `datetime` or a string. The message of a ValueError never quotes `value`.

    With `allow_local`, a date and time without a UTC offset is in this machine's time zone.
    """
    if isinstance(value, str):
        value = _parse_text(value.strip().upper())
    if isinstance(value, datetime):
        value = _convert_to_seconds(value, allow_local)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(_FORMAT_ERROR_MESSAGE)
    if not _MIN_DATETIME.timestamp() <= value <= _MAX_DATETIME.timestamp():
        raise ValueError(
            f"expected a time in the years {_MIN_DATETIME.year} to {_MAX_DATETIME.year}; numbers are in seconds"
        )
    return float(value)


def _parse_text(text: str) -> float | datetime:
    number = _NUMBER_PATTERN.fullmatch(text)
    date_lengths = (12, 14) if "." in text else (8, 12, 14)
    if number and not (text[0].isdecimal() and len(number["integer"]) in date_lengths):
        if text.isdecimal() and _is_plausible_date(text):
            raise ValueError("the digits are ambiguous: write a date as 2027-01-02T09:00, or append .0 for seconds")
        return float(text)
    if (parts := _DATE_TIME_PATTERN.fullmatch(text)) and (not number or int(text[:4]) in _PLAUSIBLE_YEARS):
        time = parts["time"] or "00"
        time = time.replace(parts["separator"], ":", 2) if parts["separator"] else time
        with suppress(ValueError):
            return datetime.fromisoformat(f"{parts['date']}T{time}{parts['zone'] or ''}")
    raise ValueError(_FORMAT_ERROR_MESSAGE)


def _is_plausible_date(digits: str) -> bool:
    for date_format in _AMBIGUOUS_FORMATS.get(len(digits), ()):
        with suppress(ValueError):
            date = datetime.strptime(digits, date_format)
            if date.year in _PLAUSIBLE_YEARS and date.strftime(date_format) == digits:
                return True
    return False


def _convert_to_seconds(date_time: datetime, allow_local: bool) -> float:
    if date_time.tzinfo:
        return date_time.timestamp()
    if not allow_local:
        raise ValueError("expected a timezone after the time, such as Z or +01:00")
    if date_time.year < _MIN_DATETIME.year:
        return float("-inf")
    try:
        earlier, later = date_time.timestamp(), date_time.replace(fold=1).timestamp()
    except (ValueError, OverflowError):
        return float("inf")
    if earlier != later:
        raise ValueError("a daylight saving transition skips or repeats that local time: add an offset, such as +01:00")
    return earlier
