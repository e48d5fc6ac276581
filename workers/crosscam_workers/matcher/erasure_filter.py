"""Filtering the messages of erased people out of the matcher's input."""

from collections.abc import Iterable, Sequence

from crosscam.linking.erased_in_view import ErasedInView
from crosscam.linking.matcher import Matcher
from crosscam.linking.tracklet import Tracklet
from crosscam.messages.digest import compute_digest
from crosscam.messages.types import ContextRecord, Observation, Presence, TrackUpdate
from crosscam.redis_store.lease import Commands
from crosscam.redis_store.tombstones import build_tombstone_commands, build_tombstone_deletion, find_tombstones
from crosscam_workers.runtime.redis_context import RedisContext


class ErasureFilter:
    """Each erased tracklet has a tombstone, and so has each track for as long as it follows an erased person."""

    def __init__(self, context: RedisContext, matcher: Matcher) -> None:
        self._context, self._gallery, self._in_view = context, matcher.gallery, ErasedInView(matcher)
        self._tombstones: set[bytes] = set()
        self._commands: Commands = []

    def load_tombstones(self, work_items: Iterable[object]) -> None:
        """Fetch the tombstones that are relevant to `work_items`, in one request."""
        candidate_keys: set[tuple[object, ...]] = set()
        for work in work_items:
            if isinstance(work, Presence):
                candidate_keys.add((work.camera, work.track))
            elif isinstance(work, Observation | TrackUpdate) and not self._gallery.find_tracklet(work.key):
                candidate_keys.update((work.key, (work.camera, work.track)))
            if isinstance(work, Observation) and work.context_boxes:
                candidate_keys.update((work.camera, box.track) for box in work.context_boxes)
        self._tombstones = find_tombstones(
            self._context.client, self._context.keys, [compute_digest(*key) for key in candidate_keys]
        )

    def add_erased_tracklets(self, tracklets: Sequence[Tracklet], open_tracklets: Sequence[Tracklet]) -> None:
        """Write tombstones for erased `tracklets`, and for the tracks whose latest tracklets are `open_tracklets`."""
        self._add_tombstones(
            [*(tracklet.key for tracklet in tracklets), *(tracklet.interval[:2] for tracklet in open_tracklets)]
        )
        self._in_view.add_person(tracklets, open_tracklets)

    def is_erased(self, work: Observation | TrackUpdate | Presence) -> bool:
        track = work.camera, work.track
        if isinstance(work, Presence):
            return self._has_tombstone(track)
        if self._has_tombstone(work.key):
            self._in_view.record_box(*track, work.time)
            return True
        if isinstance(work, TrackUpdate) or self._gallery.find_tracklet(work.key):
            return False
        is_on_erased_track = self._has_tombstone(track)
        if self._in_view.is_erased(work, is_on_erased_track):
            self._add_tombstones([work.key, track])
            self._gallery.end_track(*track)
            return True
        if is_on_erased_track:  # the track has switched to another person in a crossing
            self._tombstones.remove(digest := compute_digest(*track))
            self._commands.append(build_tombstone_deletion(self._context.keys, digest))
        return False

    def mark_erased_tracks(self, record: ContextRecord) -> ContextRecord:
        tracks = [box.track for box in record.boxes or () if self._has_tombstone((record.key.camera, box.track))]
        return record._replace(erased_tracks=tuple(tracks)) if tracks else record

    def expire_tracks(self) -> None:
        self._in_view.expire_people()

    def take_commands(self) -> Commands:
        commands, self._commands = self._commands, []
        return commands

    def _has_tombstone(self, key: tuple[object, ...]) -> bool:
        return bool(self._tombstones) and compute_digest(*key) in self._tombstones

    def _add_tombstones(self, candidate_keys: Iterable[tuple[object, ...]]) -> None:
        digests = [compute_digest(*key) for key in candidate_keys]
        self._tombstones.update(digests)
        self._commands += build_tombstone_commands(self._context.keys, digests, self._context.clock())
