"""The matcher role: work in; events, alerts and the archive's journal out."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from crosscam.alerts.rules import RuleEngine
from crosscam.alerts.visits import VisitStore
from crosscam.config.retention import Retention
from crosscam.config.site import Site
from crosscam.linking.camera_calibration import CameraCalibration
from crosscam.linking.matcher import Matcher, MatcherModels
from crosscam.linking.scheduler import ReclusteringScheduler
from crosscam.messages.alert import Alert
from crosscam.messages.codec import MessageError
from crosscam.messages.types import Command, ContextRecord, Erasure, Event, Presence, TrackUpdate, TrajectoryBatch
from crosscam.redis_store.gallery_store import StoredGallery, load_gallery
from crosscam.redis_store.identity_counter import IdentityAllocator
from crosscam.redis_store.lease import Lease
from crosscam.redis_store.limit_reports import build_limit_report
from crosscam.redis_store.publishing import read_events_after
from crosscam.redis_store.tombstones import build_tombstone_migration
from crosscam.redis_store.watchlist import Watchlist
from crosscam.redis_store.work_stream import (
    READ_COUNT,
    WorkEntry,
    build_command_acknowledgement,
    build_reply,
    read_pending_commands,
    read_work,
)
from crosscam.redis_store.worker_reports import read_cameras
from crosscam_workers.matcher.clock_steps import ClockStepRepair
from crosscam_workers.matcher.committer import CommitBatch, CommitSettings, MatcherCommitter
from crosscam_workers.matcher.erasure_filter import ErasureFilter
from crosscam_workers.matcher.validator import ObservationValidator, reembed_gallery
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
from crosscam_workers.runtime.lazy_models import LazyModels
from crosscam_workers.runtime.reembedding import reembed_watch

log = logging.getLogger("crosscam.matcher")
_MAINTENANCE_INTERVAL_SECONDS = 1.0
_GALLERY_LIMIT_MESSAGE = (
    "the gallery is at matcher.gallery_size, so people lose their identity before matcher.gallery_seconds"
)


@dataclass(frozen=True)
class MatcherJob:
    get_site: Callable[[], Site]
    models: LazyModels
    is_replay: bool = False
    """Time advances only with observations. The gallery starts empty and is not stored."""
    is_archived: bool = True
    on_events: Callable[[list[Event]], None] = lambda events: None
    is_temporary: bool = False
    """The matcher runs briefly for a command on a stopped site. It stores no settings and raises no `silent` alert."""


class MatcherSession:
    def __init__(self, heartbeat: WorkerHeartbeat, job: MatcherJob, lease: Lease) -> None:
        self._heartbeat, self._context, self._job, self._site = heartbeat, heartbeat.redis_context, job, job.get_site()
        site, models, context = self._site, job.models, self._context
        stored = StoredGallery() if job.is_replay else load_gallery(context.client, context.keys)
        calibration = CameraCalibration.load(site.calibration, models.tag) if site.calibration else CameraCalibration()
        has_other_embedder = stored.header is not None and stored.header.embedder != models.tag
        if has_other_embedder:
            reembed_gallery(stored.tracklets, models)
        elif stored.comparisons:
            calibration = dataclasses.replace(calibration, comparisons=stored.comparisons)
        self._identity_allocator = allocator = IdentityAllocator(context.client, context.keys)
        matcher_models = MatcherModels.from_site(site, models.patch_model)
        self._matcher = Matcher(site, matcher_models, calibration, lease.generation, allocator.allocate_identity)
        self._matcher.restore_gallery(stored.tracklets, changed=has_other_embedder)
        self._rules = RuleEngine(
            site, self._matcher, VisitStore(stored.visits), stored.header.followed if stored.header else {}
        )
        self._clock_step_repair = ClockStepRepair(
            context, self._matcher, self._rules, is_gallery_stored=not job.is_replay
        )
        self._reclustering_executor = ThreadPoolExecutor(1, "reclustering")
        self._scheduler = ReclusteringScheduler(self._matcher, self._reclustering_executor, job.is_replay)
        self._validator = ObservationValidator(
            site, models, self._matcher.gallery, None if job.is_replay else context.clock
        )
        commit_settings = CommitSettings(models.tag, Retention.from_site(site), not job.is_replay, job.is_archived)
        self._committer = MatcherCommitter(context, lease, self._matcher, self._rules, commit_settings)
        self._watchlist = Watchlist(context.client, context.keys)
        self._erasure_filter = ErasureFilter(context, self._matcher)
        self._watchlist_revision, self._next_maintenance_time, self._start_time = -1, 0.0, context.clock()
        self._last_frame_times: dict[str, float] = {}
        self._reported_eviction_count = 0
        settings_commands = [] if job.is_temporary else [context.store.build_settings_update(site.to_stored_json())]
        lease.commit([*settings_commands, *build_tombstone_migration(context.client, context.keys)])

    @property
    def is_outdated(self) -> bool:
        return self._job.get_site() is not self._site

    def process_batch(self) -> bool:
        context = self._context
        is_maintenance_due = context.clock() >= self._next_maintenance_time
        # Read these first: a pending command that is then missing from the drained stream has expired from it.
        pending_commands = read_pending_commands(context.client, context.keys) if is_maintenance_due else []
        entries = read_work(context.client, context.keys)
        self._refresh_watches()
        batch = CommitBatch()
        self._erasure_filter.load_tombstones(entry.work for entry in entries)
        for entry in entries:
            self._process_entry(entry, batch)
        for command in pending_commands if len(entries) < READ_COUNT else ():
            if all(entry.work != command for entry in entries):
                self._apply_command(command, batch)
        if not self._job.is_replay and len(entries) < READ_COUNT:  # with a backlog, only observations advance time
            self._add_events(batch, self._scheduler.advance_time(context.clock()))
            self._scheduler.start_backlog_pass()
        if is_maintenance_due:
            self._run_maintenance(batch)
        if entries or is_maintenance_due or batch.events or batch.alerts:
            self._commit_batch(batch)
        if (is_maintenance_due or batch.events or batch.alerts) and not (self._job.is_replay or self._job.is_temporary):
            self._clock_step_repair.update_backups()
        return bool(entries)

    def finish(self) -> None:
        self._refresh_watches()
        batch = CommitBatch()
        self._add_events(batch, self._scheduler.finish())
        self._commit_batch(batch, is_last=True)
        self._reclustering_executor.shutdown()

    def _refresh_watches(self) -> None:
        revision, now = self._watchlist.read_revision(), self._context.clock()
        if revision != self._watchlist_revision or any(watch.expires < now for watch in self._rules.watches):
            watches = self._watchlist.list_watches()
            self._rules.set_watches([reembed_watch(watch, self._job.models) for watch in watches])
            self._watchlist_revision = revision

    def _process_entry(self, entry: WorkEntry, batch: CommitBatch) -> None:
        work, gallery = entry.work, self._matcher.gallery
        batch.last_entry_id = entry.id
        if isinstance(work, Command):
            batch.commands.append(build_command_acknowledgement(self._context.keys, work.id))
        try:
            work = self._validator.validate_work(work)
        except MessageError as error:
            log.warning("Moved entry %s to the dead letters: %s", entry.id.decode(), error)
            batch.rejected_entries.append((entry, str(error)))
            return
        if isinstance(work, Command):
            self._apply_command(work, batch)
        elif isinstance(work, TrajectoryBatch):  # an erased track has no tracklet, so its points are dropped
            self._add_events(batch, self._scheduler.add_message(work))
        elif self._erasure_filter.is_erased(work):
            return
        elif isinstance(work, Presence):
            batch.alerts += self._rules.process_presence(work)
        elif isinstance(work, TrackUpdate):
            batch.track_updates.append(work)
        elif not self._matcher.is_duplicate(work):
            self._add_events(batch, self._scheduler.add_message(work))
            batch.observation_count += 1
            batch.contexts += [ContextRecord.from_observation(work)] if work.context_jpeg else []
            if tracklet := gallery.find_tracklet(work.key):
                batch.alerts += self._rules.process_tracklet(tracklet)

    def _apply_command(self, command: Command, batch: CommitBatch) -> None:
        batch.commands.append(build_command_acknowledgement(self._context.keys, command.id))
        self._add_events(batch, self._scheduler.wait_for_pass())
        if command.kind == "forget":
            self._apply_erasure(command, batch)
        else:
            self._apply_correction(command, batch)

    def _apply_erasure(self, command: Command, batch: CommitBatch) -> None:
        if unexpected_identities := self._find_unexpected_merges(command, batch):
            names = ", ".join(f"person {identity}" for identity in sorted(unexpected_identities))
            refusal = (
                f"nothing was erased, because person {command.identity} has been merged with {names} in the meantime: "
                "review their appearances and try again"
            )
            batch.commands.append(build_reply(self._context.keys, command.id, refusal=refusal, is_merge_conflict=True))
            return
        gallery = self._matcher.gallery
        tracklets = list(gallery.members.get(command.identity, ()))
        open_tracklets = [
            tracklet for tracklet in tracklets if gallery.get_latest_tracklet(*tracklet.interval[:2]) is tracklet
        ]
        (event,) = self._matcher.apply_command(command)
        self._erasure_filter.add_erased_tracklets(tracklets, open_tracklets)
        self._rules.expire_visits()
        tracklet_keys = tuple(tracklet.key for tracklet in tracklets)
        batch.erasures.append(Erasure(command.id, command.identity, tracklet_keys, event))

    def _find_unexpected_merges(self, command: Command, batch: CommitBatch) -> set[int]:
        """Return the identities that violate `command.merge_guard`.

        The published events include the merges of earlier matcher sessions, and `batch` has the uncommitted ones.
        """
        if not (guard := command.merge_guard):
            return set()
        published_events = read_events_after(self._context.client, self._context.keys, guard.event_sequence)
        return {
            event.previous
            for event in itertools.chain(batch.events, published_events)
            if event.kind == "merge" and event.identity == command.identity and event.previous
        }.difference(guard.expected_identities)

    def _apply_correction(self, command: Command, batch: CommitBatch) -> None:
        # The archiver erases by identity, so the tracklets of that identity must not change until it has finished.
        matcher, erasures = self._matcher, [*batch.erasures, *self._context.store.read_pending_erasures()]
        affected = {
            matcher.get_current_identity(identity) for identity in (command.identity, command.other) if identity
        }
        if conflicts := affected & {erasure.identity for erasure in erasures}:
            refusal = f"person {min(conflicts)} is being erased"
            batch.commands.append(build_reply(self._context.keys, command.id, refusal=refusal))
            return
        self._add_events(batch, events := matcher.apply_command(command))
        batch.replies[command.id] = events[0].identity if events else matcher.get_current_identity(command.identity)

    def _add_events(self, batch: CommitBatch, events: list[Event]) -> None:
        if events:
            batch.events += events
            batch.alerts += self._rules.process_events(events)

    def _run_maintenance(self, batch: CommitBatch) -> None:
        context, now = self._context, self._context.clock()
        self._next_maintenance_time = now + _MAINTENANCE_INTERVAL_SECONDS
        self._clock_step_repair.restore_expired_data(self._watchlist_revision)
        self._rules.expire_visits()
        self._erasure_filter.expire_tracks()
        if (evicted_count := self._matcher.gallery.evicted_count) > self._reported_eviction_count:
            self._reported_eviction_count = evicted_count
            batch.commands.append(build_limit_report(context.keys, "gallery", _GALLERY_LIMIT_MESSAGE))
        if not (self._job.is_temporary or self._job.is_replay):
            batch.alerts += self._check_camera_silence(now)

    def _check_camera_silence(self, now: float) -> list[Alert]:
        reports = read_cameras(self._context.client, self._context.keys, now)
        has_silent_rule = any(rule.when == "silent" for rule in self._site.rules)
        for camera in self._site.cameras:
            name, report = camera.label, reports.get(camera.label)
            if report or camera.source.is_live or has_silent_rule:  # a recording may not have been started yet
                frame_time = now if report and report.state == "ended" else report and report.last_frame
                self._last_frame_times[name] = max(self._last_frame_times.get(name, -math.inf), frame_time or -math.inf)
        return self._rules.check_camera_silence(self._last_frame_times, self._start_time, now)

    def _commit_batch(self, batch: CommitBatch, is_last: bool = False) -> None:
        batch.contexts = list(map(self._erasure_filter.mark_erased_tracks, batch.contexts))
        batch.commands += self._erasure_filter.take_commands() + self._identity_allocator.release_unused()
        self._committer.commit(batch, is_last)
        counts = self._heartbeat.counts
        counts["gallery_sightings"] = len(self._matcher.gallery)
        counts["unreviewed_sightings"] = len(self._matcher.gallery.pending_tracklets)
        for name, increment in (
            ("observations", batch.observation_count),
            ("dead_letters", len(batch.rejected_entries)),
            ("alerts", len(batch.alerts)),
        ):
            counts[name] = counts.get(name, 0) + increment
        forget_events = [erasure.event for erasure in batch.erasures if erasure.event and erasure.sightings]
        self._job.on_events(batch.events + forget_events)
