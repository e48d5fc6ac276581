"""The archiver's part of an erasure. The request stays in Redis until every step is done; each step is idempotent."""

import dataclasses
from functools import partial

from crosscam.archive import removal
from crosscam.archive.database import Archive
from crosscam.archive.erasure import erase_person, find_person, has_tracklet
from crosscam.archive.people import get_merge_target
from crosscam.config.retention import Retention
from crosscam.config.site import Site
from crosscam.messages.alert import Alert
from crosscam.messages.digest import compute_digest
from crosscam.messages.types import Erasure
from crosscam.redis_store.erasure import build_erasure_deletion, build_erasure_update, find_person_messages
from crosscam.redis_store.gallery_store import build_tracklet_deletion
from crosscam.redis_store.lease import Commands, Lease
from crosscam.redis_store.publishing import build_alert_command, build_event_command
from crosscam.redis_store.purging import build_purge_request, build_trim_commands, purge_deleted
from crosscam.redis_store.tombstones import build_tombstone_commands
from crosscam.redis_store.watchlist import Watchlist
from crosscam.redis_store.work_stream import build_reply
from crosscam_workers.archiver.watch_erasure import find_affected_watches
from crosscam_workers.runtime.lazy_models import LazyModels
from crosscam_workers.runtime.redis_context import RedisContext


class Eraser:
    def __init__(
        self,
        redis_context: RedisContext,
        archive: Archive,
        origin_key: str,
        site: Site,
        models: LazyModels,
        lease: Lease,
    ) -> None:
        self._redis_context, self._archive, self._origin_key = redis_context, archive, origin_key
        self._site, self._models, self._lease = site, models, lease

    def complete_erasure(self, erasure: Erasure) -> None:
        """Erase the person from Redis and the archive, or refuse; then reply and delete the request."""
        keys = self._redis_context.keys
        reply = dict[str, object]()
        if erasure.counts is None:
            erasure, reply = self._erase_messages(erasure)
        if erasure.counts is not None:
            erase_person(self._archive, erasure.identity, self._redis_context.clock())
            reply = {"identity": erasure.identity, **erasure.counts}
            reply["archive_rewritten"] = removal.vacuum_archive(self._archive)
            reply["redis_rewritten"] = purge_deleted(self._redis_context.client, keys, self._redis_context.clock())
        self._lease.commit([build_reply(keys, erasure.id, **reply), build_erasure_deletion(keys, erasure.id)])

    def _erase_messages(self, erasure: Erasure) -> tuple[Erasure, dict[str, object]]:
        """Delete the person from Redis and notify subscribers in one commit, and return the accepted erasure.

        To refuse it, change nothing, and return the erasure as it was with the refusal's reply fields.
        """
        redis_context, archive, identity = self._redis_context, self._archive, erasure.identity
        person = find_person(archive, identity)
        tracklet_keys = person.tracklet_keys | set(erasure.sightings)
        is_archived = partial(has_tracklet, archive, self._origin_key)
        messages = find_person_messages(
            redis_context.client, redis_context.keys, identity, person.merged_identities, tracklet_keys, is_archived
        )
        if not tracklet_keys and (merge_target := get_merge_target(archive, identity) or messages.merge_target):
            return erasure, {
                "refusal": f"person {identity} has been merged into person {merge_target}: forget that identity"
            }
        watchlist = Watchlist(redis_context.client, redis_context.keys)
        removed_watches, changed_watches = find_affected_watches(
            watchlist.list_watches(), archive, identity, messages.identities, self._site, self._models
        )
        counts = {
            "appearances": len({key[:2] for key in tracklet_keys}),
            "alerts": len(messages.alert_ids),
            "events": len(messages.event_entries),
            "watches": len(removed_watches),
        }
        if not any(counts.values()):
            return erasure, {"refusal": f"no data is stored for person {identity}", "is_unknown": True}
        keys, now = redis_context.keys, redis_context.clock()
        digests = [compute_digest(*key) for key in (*tracklet_keys, *person.open_tracks)]
        notice = Alert.create_erasure_notice(
            f"{erasure.id}-forget", now, messages.identities, messages.alert_ids.values()
        )
        accepted = dataclasses.replace(erasure, sightings=(), event=None, counts=counts)
        commands: Commands = [
            *messages.build_deletion(keys),
            *build_tombstone_commands(keys, digests, now),
            # A matcher that replays recordings does not load the gallery that an earlier live run has stored.
            *(command for key in tracklet_keys for command in build_tracklet_deletion(keys, key)),
            *(command for watch in removed_watches for command in watchlist.build_removal(watch)),
            *(command for watch in changed_watches for command in watchlist.build_update(watch)),
            *([build_event_command(keys, erasure.event)] if erasure.event else []),
            build_alert_command(keys, notice),
            *build_trim_commands(keys, Retention.from_site(self._site), redis_context.clock.get_trim_time()),
            build_purge_request(keys),
            build_erasure_update(keys, accepted),
        ]
        self._lease.commit(commands)
        return accepted, {}
