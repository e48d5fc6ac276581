"""The site's identity counter, from which every process takes new identities."""

from typing import Any

from crosscam.redis_store.keys import Keys
from crosscam.redis_store.lease import Commands, ensure_counter_minimum, increment_counter

_IDENTITY_FIELD = "identity"
_IDENTITY_BLOCK_SIZE = 64


def reserve_identities(client: Any, keys: Keys, count: int) -> range:
    last_identity = increment_counter(client, keys, _IDENTITY_FIELD, count)
    return range(last_identity - count + 1, last_identity + 1)


def reserve_identities_through(client: Any, keys: Keys, highest_identity: int) -> None:
    """Make every later identity greater than `highest_identity`."""
    ensure_counter_minimum(client, keys, _IDENTITY_FIELD, highest_identity)


class IdentityAllocator:
    """Reserves identities in blocks, so that other processes can use the counter concurrently."""

    def __init__(self, client: Any, keys: Keys) -> None:
        self._client, self._keys, self._unused = client, keys, range(0)

    def allocate_identity(self) -> int:
        unused = self._unused or reserve_identities(self._client, self._keys, _IDENTITY_BLOCK_SIZE)
        self._unused = unused[1:]
        return unused[0]

    def release_unused(self) -> Commands:
        """Return the command that releases the rest of the block, unless the counter has advanced past the block."""
        unused, self._unused = self._unused, range(0)
        return [("HSET_IF_EQUAL", self._keys.counters, _IDENTITY_FIELD, unused[-1], unused[0] - 1)] if unused else []
