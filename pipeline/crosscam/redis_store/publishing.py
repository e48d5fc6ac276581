"""The numbered streams: events, alerts and the journal. Redis assigns each sequence number, so any role can publish."""

import json
from collections.abc import Iterator
from typing import Any

from crosscam.messages.alert import Alert
from crosscam.messages.codec import decode, encode_message
from crosscam.messages.types import Event, JournalEntry
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.lease import RedisCommand

EVENT_SEQUENCE_FIELD = "sequence"


def read_events_after(client: Any, keys: Keys, sequence: int) -> Iterator[Event]:
    """Yield the stored events with a sequence number above `sequence`, newest first."""
    end_id = b"+"
    while page := client.xrevrange(keys.events, end_id, count=100):
        for _, fields in page:
            if int(fields[b"sequence"]) <= sequence:
                return
            yield decode(fields[b"data"], Event)
        end_id = b"(" + page[-1][0]


def build_event_command(keys: Keys, event: Event) -> RedisCommand:
    return "XADD_NUMBERED", keys.events, keys.counters, EVENT_SEQUENCE_FIELD, encode_message(event)


def build_journal_command(keys: Keys, entry: JournalEntry) -> RedisCommand:
    return "XADD_NUMBERED", keys.journal, keys.counters, "journal", encode_message(entry)


def build_alert_command(keys: Keys, alert: Alert) -> RedisCommand:
    fields = {name: value for name, value in alert.to_dict().items() if name != "sequence"}
    return "XADD_ALERT", keys.alerts, keys.counters, json.dumps(fields)
