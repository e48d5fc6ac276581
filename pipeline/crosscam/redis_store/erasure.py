"""Pending erasures, and the search for a person's events and alerts."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Any

from crosscam.messages.alert import Alert
from crosscam.messages.codec import decode, encode_message
from crosscam.messages.types import Erasure, Event, TrackletKey
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.lease import Commands, RedisCommand
from crosscam.redis_store.work_stream import scan_stream

DELETION_COUNT_FIELD = "deletions"
"""The counter that each erasure increments, which invalidates copies of the streams in process memory."""


@dataclass(frozen=True)
class PersonMessages:
    identities: set[int]
    """The person's identity and the identities merged into it."""
    event_entries: list[bytes]
    alert_ids: dict[bytes, str]
    """The alert id for each stream entry id."""
    merge_target: int | None
    """The identity that the requested one was merged into, if any."""

    def build_deletion(self, keys: Keys) -> Commands:
        """Return the deletion commands. They include all dead letters, since those cannot be attributed to a person."""
        return [
            *(("XDEL", keys.events, entry_id) for entry_id in self.event_entries),
            *(("XDEL", keys.alerts, entry_id) for entry_id in self.alert_ids),
            ("DEL", keys.dead_letters),
            ("HINCRBY", keys.counters, DELETION_COUNT_FIELD, 1),
        ]


def build_erasure_update(keys: Keys, erasure: Erasure) -> RedisCommand:
    return "HSET", keys.erasures, erasure.id, encode_message(erasure)


def build_erasure_deletion(keys: Keys, erasure_id: str) -> RedisCommand:
    return "HDEL", keys.erasures, erasure_id


def find_person_messages(
    client: Any,
    keys: Keys,
    identity: int,
    earlier_identities: Set[int],
    tracklet_keys: Set[TrackletKey],
    is_archived: Callable[[TrackletKey], bool],
) -> PersonMessages:
    """Return the events and alerts of `identity`.

    An alert with one of the person's identities is excluded if its tracklet `is_archived` but not in `tracklet_keys`,
    since it then belongs to someone else.
    """
    events = [(entry_id, decode(fields[b"data"], Event)) for entry_id, fields in scan_stream(client, keys.events)]
    identities, merge_target = {identity, *earlier_identities}, None
    for _, event in reversed(events):
        if event.kind == "merge" and event.previous == identity:
            merge_target = event.identity
        elif event.kind == "merge" and event.identity in identities and event.previous:
            identities.add(event.previous)

    def is_own_alert(alert: Alert) -> bool:
        if alert.track is None or alert.since is None:
            return alert.identity in identities
        key = TrackletKey(alert.camera, alert.track, alert.since)
        return key in tracklet_keys or (alert.identity in identities and not is_archived(key))

    event_entries = [
        entry_id
        for entry_id, event in events
        if event.kind != "forget"
        and (event.identity in identities or (event.camera, event.track, event.since) in tracklet_keys)
    ]
    alerts = ((entry_id, Alert.from_json(fields[b"json"])) for entry_id, fields in scan_stream(client, keys.alerts))
    alert_ids = {entry_id: alert.id for entry_id, alert in alerts if is_own_alert(alert)}
    return PersonMessages(identities, event_entries, alert_ids, merge_target)
