"""Copying a stopped site's data to another Redis server."""

import itertools
from typing import Any

from crosscam.redis_store.keys import Keys

_PAGE_ENTRY_COUNT = 1000


def has_site_data(client: Any, keys: Keys) -> bool:
    return bool(client.exists(*_list_data_keys(client, keys)))


def delete_site_data(client: Any, keys: Keys) -> None:
    client.delete(*_list_data_keys(client, keys))


def copy_site_data(source: Any, source_keys: Keys, target: Any, target_keys: Keys) -> None:
    """Copy each key with its remaining TTL.

    DUMP and RESTORE are not used, because a server rejects the serialisation format of a newer one.
    """
    for key, kind in _list_data_keys(source, source_keys).items():
        target_key = key.replace(f"{{{source_keys.site}}}", f"{{{target_keys.site}}}", 1)
        ttl_milliseconds = source.pttl(key)
        with target.pipeline(transaction=False) as pipeline:
            if kind == "string" and (content := source.get(key)) is not None:
                pipeline.set(target_key, content)
            elif kind == "hash":
                for field, content in source.hscan_iter(key, count=_PAGE_ENTRY_COUNT):
                    pipeline.hset(target_key, field, content)
            elif kind == "set":
                for member in source.smembers(key):
                    pipeline.sadd(target_key, member)
            elif kind == "zset":
                for member, score in source.zrange(key, 0, -1, withscores=True):
                    pipeline.zadd(target_key, {member: score})
            elif kind == "stream":
                start_id = b"-"
                while page := source.xrange(key, start_id, count=_PAGE_ENTRY_COUNT):
                    for entry_id, fields in page:
                        pipeline.execute_command("XADD", target_key, entry_id, *itertools.chain(*fields.items()))
                    pipeline.execute()
                    start_id = b"(" + page[-1][0]
            if ttl_milliseconds >= 0:
                pipeline.pexpire(target_key, max(ttl_milliseconds, 1))
            pipeline.execute()


def _list_data_keys(client: Any, keys: Keys) -> dict[str, str]:
    """Return the type of each key that outlasts the workers. The shipped ACL denies SCAN and TYPE.

    `counters` is first, since its origin identifies a partial copy.
    """
    watch_keys = [keys.get_watch_key(watch_id.decode()) for watch_id in client.smembers(keys.watchlist)]
    return {
        **dict.fromkeys((keys.counters, keys.gallery, keys.commands, keys.erasures, keys.subscribers), "hash"),
        keys.watchlist: "set",
        keys.tombstones: "zset",
        **dict.fromkeys((keys.settings, *watch_keys), "string"),
        **dict.fromkeys((keys.observations, keys.journal, keys.dead_letters, keys.events, keys.alerts), "stream"),
    }
