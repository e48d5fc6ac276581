"""Keeping identities and track numbers unique across an archive and the Redis that allocates them."""

from functools import partial
from typing import Any

from crosscam.archive.database import Archive
from crosscam.archive.numbering import adopt_redis_origin, get_highest_identity, get_highest_ingest_track
from crosscam.redis_store.identity_counter import reserve_identities, reserve_identities_through
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.site_store import SiteStore


def synchronise_numbering(archive: Archive, client: Any, keys: Keys) -> str:
    """Advance Redis's counters past the numbers in `archive`, and return the origin key of this Redis.

    A Redis that is new to the archive, or has lost its data, counts from 1 again. Archived people whose identities it
    has already allocated are renumbered.
    """
    store = SiteStore(client, keys)
    origin_key, highest_identity = store.ensure_origin(), get_highest_identity(archive)
    if (highest_track := get_highest_ingest_track(archive)) is not None:
        store.reserve_tracks_through(highest_track)
    if archive.get_metadata("redis") == origin_key:  # a Redis that was restored from a backup has an old counter
        reserve_identities_through(client, keys, highest_identity)
    else:
        adopt_redis_origin(archive, origin_key, highest_identity, partial(reserve_identities, client, keys))
    return origin_key
