"""The identities of tracks over time, reconstructed from events alone."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from crosscam.common.arrays import Floats, Integers
from crosscam.messages.types import Event

UNKNOWN_IDENTITY = 0


class IdentityHistory:
    def __init__(self, events: Iterable[Event]) -> None:
        self._track_events: dict[tuple[str | None, int | None], list[Event]] = defaultdict(list)
        self._merges: dict[int | None, Event] = {}  # by source identity, which is merged at most once
        for event in events:
            if event.kind == "merge":
                self._merges[event.previous] = event
            elif event.kind != "link":
                self._track_events[event.camera, event.track].append(event)

    def identities(self, camera: str, track: int, times: Floats, delay: float = np.inf) -> Integers:
        """Return the identity of the track's box at each of `times`, as known `delay` seconds later.

        A box without an identity by then gets `UNKNOWN_IDENTITY`.
        """
        result = np.full(len(times), UNKNOWN_IDENTITY)
        for event in self._track_events.get((camera, track), ()):
            in_interval = (times >= (event.since or 0)) & (times < (np.inf if event.until is None else event.until))
            result[in_interval & (event.time <= times + delay)] = event.identity
            while event.identity in self._merges:
                source_identity, event = event.identity, self._merges[event.identity]
                result[(result == source_identity) & (event.time <= times + delay)] = event.identity
        return result
