"""How well the `confidence` of events predicts whether they are right."""

from collections import Counter, defaultdict

import numpy as np


def list_outcomes(events, true_identities):
    """Return `(confidence, is_correct)` for each event that joins tracklets to an identity.

    `true_identities` maps each tracklet's key to its person, or to None. An event is correct if both sides have the
    same majority person at its time.
    """
    keys_by_track, members, identities, outcomes = defaultdict(list), defaultdict(set), {}, []
    for key in true_identities:
        keys_by_track[key[:2]].append(key)

    def find_majority(keys, time):
        people = [true_identities[key] for key in sorted(keys) if key[2] <= time]
        return next((person for person, _ in Counter(people).most_common() if person is not None), None)

    for event in (event for event in events if event.kind != "link"):
        moved = set(members[event.previous])
        if event.kind != "merge":
            keys = keys_by_track[event.camera, event.track]
            moved = {key for key in keys if event.since <= key[2] < (event.until or np.inf)}
        sides = find_majority(moved, event.time), find_majority(members[event.identity] - moved, event.time)
        if event.confidence is not None and None not in sides:
            outcomes.append((event.confidence, sides[0] == sides[1]))
        for key in moved:
            members[identities.get(key)].discard(key)
            members[event.identity].add(key)
            identities[key] = event.identity
    return outcomes


def format_calibration(outcomes):
    """Return the expected calibration error over ten bins of equal width, and each bin's figures."""
    confidences, is_correct = np.array(outcomes, float).T
    bins = np.minimum(confidences * 10, 9).astype(int)
    error = np.abs(np.bincount(bins, confidences - is_correct)).sum() / len(bins)
    rows = (
        f"{(bins == index).sum()} at {confidences[bins == index].mean():.2f} are {is_correct[bins == index].mean():.2f}"
        for index in np.unique(bins)
    )
    return f"calibration error {error:.3f} ({'; '.join(rows)})"
