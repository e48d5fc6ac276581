"""Restoring the data that Redis expires when its clock steps forward, from the matcher's memory."""

from crosscam.alerts.rules import RuleEngine
from crosscam.linking.matcher import Matcher
from crosscam.linking.tracklet import UpdateLevel
from crosscam.redis_store.clock import MIN_STEP_SECONDS
from crosscam.redis_store.lease import LEASE_SECONDS
from crosscam.redis_store.stream_backup import StreamBackup
from crosscam.redis_store.watchlist import Watchlist
from crosscam_workers.runtime.redis_context import RedisContext


class ClockStepRepair:
    def __init__(self, context: RedisContext, matcher: Matcher, rules: RuleEngine, is_gallery_stored: bool) -> None:
        self._context, self._matcher, self._rules, self._is_gallery_stored = context, matcher, rules, is_gallery_stored
        self._correction = context.clock.correction
        self._backups = [
            StreamBackup(context.client, context.keys, stream, matcher.settings.event_seconds)
            for stream in (context.keys.events, context.keys.alerts)
        ]
        # A gallery stored before a backward step has future timestamps, which would delay every reclustering pass.
        matcher.time = min(matcher.time, context.clock())

    def update_backups(self) -> None:
        """Copy the new events and alerts. Call it each second, and after each commit that publishes any."""
        for backup in self._backups:
            backup.copy_new_entries(self._context.clock.get_trim_time())

    def restore_expired_data(self, watchlist_revision: int) -> None:
        """Repair a step since the last call. Call it each second, before a commit.

        `watchlist_revision` is the revision of the watches in memory.
        """
        context, settings = self._context, self._matcher.settings
        previous_correction, self._correction = self._correction, context.clock.correction
        step_seconds = previous_correction - self._correction
        if abs(step_seconds) > MIN_STEP_SECONDS:
            watchlist = Watchlist(context.client, context.keys)
            watchlist.restore_watches(self._rules.watches, watchlist_revision, context.clock())
        if _may_have_expired(step_seconds, settings.event_seconds):
            for backup in self._backups:
                backup.restore_stream(context.clock.get_trim_time())
        if self._is_gallery_stored and _may_have_expired(step_seconds, settings.gallery_seconds):
            for tracklets in self._matcher.gallery.members.values():
                for tracklet in tracklets:
                    self._matcher.gallery.mark_changed(tracklet, UpdateLevel.EXEMPLAR)
            for visit in self._rules.visits:
                self._rules.visits.save_visit(visit)


def _may_have_expired(step_seconds: float, ttl_seconds: float) -> bool:
    """Return whether the step can expire a key whose TTL was renewed within the last `LEASE_SECONDS`."""
    return step_seconds > max(ttl_seconds - LEASE_SECONDS, MIN_STEP_SECONDS)
