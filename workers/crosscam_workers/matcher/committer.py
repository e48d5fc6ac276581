"""The matcher's atomic commit: gallery changes, the resulting messages, and the acknowledgement of its input."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from crosscam.alerts.rules import RuleEngine
from crosscam.config.retention import Retention
from crosscam.linking.matcher import Matcher
from crosscam.messages.alert import Alert
from crosscam.messages.types import ContextRecord, Erasure, Event, JournalEntry, TrackletRecord, TrackUpdate
from crosscam.redis_store import gallery_store
from crosscam.redis_store.erasure import build_erasure_update
from crosscam.redis_store.lease import Commands, Lease, RedisCommand, build_key_expiry, build_trim_through
from crosscam.redis_store.publishing import build_alert_command, build_event_command, build_journal_command
from crosscam.redis_store.purging import build_trim_commands
from crosscam.redis_store.work_stream import WorkEntry, build_dead_letter
from crosscam_workers.runtime.redis_context import RedisContext

_CAMERA_PAIR_SAVE_INTERVAL_SECONDS = 60


@dataclass
class CommitBatch:
    last_entry_id: bytes | None = None
    observation_count: int = 0
    events: list[Event] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    contexts: list[ContextRecord] = field(default_factory=list)
    track_updates: list[TrackUpdate] = field(default_factory=list)
    rejected_entries: list[tuple[WorkEntry, str]] = field(default_factory=list)
    replies: dict[str, int] = field(default_factory=dict)
    erasures: list[Erasure] = field(default_factory=list)
    commands: Commands = field(default_factory=list)
    """Further Redis commands for the same commit."""


@dataclass(frozen=True)
class CommitSettings:
    embedder: str
    retention: Retention
    stores_gallery: bool
    writes_journal: bool


class MatcherCommitter:
    def __init__(
        self, context: RedisContext, lease: Lease, matcher: Matcher, rules: RuleEngine, settings: CommitSettings
    ) -> None:
        self._context, self._lease, self._settings = context, lease, settings
        self._matcher, self._rules = matcher, rules
        self._camera_pair_save_time = context.clock()

    def commit(self, batch: CommitBatch, is_last: bool) -> None:
        keys, gallery = self._context.keys, self._matcher.gallery
        changes, visit_changes = gallery.take_changes(), self._rules.visits.take_changes()
        records = [tracklet.to_record(level) for tracklet, level in changes.items()]
        commands = [*self._build_message_commands(batch, records), *batch.commands]
        if self._settings.stores_gallery:
            for (tracklet, level), record in zip(changes.items(), records, strict=True):
                if tracklet in gallery:
                    commands += gallery_store.build_tracklet_update(keys, record, level)
                else:
                    commands += gallery_store.build_tracklet_deletion(keys, record.key)
            commands += gallery_store.build_visit_updates(keys, visit_changes) + self._build_state_commands(is_last)
        if batch.last_entry_id:
            commands.append(build_trim_through(keys.observations, batch.last_entry_id))
        commands += build_trim_commands(keys, self._settings.retention, self._context.clock.get_trim_time())
        self._lease.commit(commands)

    def _build_message_commands(self, batch: CommitBatch, records: list[TrackletRecord]) -> Iterator[RedisCommand]:
        keys = self._context.keys
        yield from (build_event_command(keys, event) for event in batch.events)
        yield from (build_alert_command(keys, alert) for alert in batch.alerts)
        if self._settings.writes_journal and (records or batch.events or batch.replies or batch.track_updates):
            changes = records, batch.contexts, batch.events, batch.replies, tuple(batch.track_updates)
            yield build_journal_command(keys, JournalEntry(self._settings.embedder, *changes))
        yield from (build_erasure_update(keys, erasure) for erasure in batch.erasures)
        for entry, reason in batch.rejected_entries:
            yield from build_dead_letter(keys, entry.id, entry.content, reason)

    def _build_state_commands(self, is_last: bool) -> Commands:
        keys, now = self._context.keys, self._context.clock()
        header = gallery_store.GalleryHeader(self._settings.embedder, self._rules.merge_targets)
        commands = gallery_store.build_header_update(keys, header)
        if is_last or now - self._camera_pair_save_time >= _CAMERA_PAIR_SAVE_INTERVAL_SECONDS:
            self._camera_pair_save_time = now
            commands += gallery_store.build_camera_pair_update(keys, self._matcher.calibration.comparisons)
        return [*commands, build_key_expiry(keys.gallery, self._settings.retention.gallery_seconds)]
