"""Which identities are counted and listed as people."""

_MIN_CONFIRMED_SECONDS = 1.5


def is_confirmed(tracked_seconds: float) -> bool:
    """Return False for a fragment that has joined nobody. A person in a still image has no duration, and counts."""
    return not 0 < tracked_seconds < _MIN_CONFIRMED_SECONDS
