"""Tombstone digests. A digest identifies erased data without revealing a camera or a time."""

import hashlib

_DIGEST_BYTES = 12


def compute_digest(*parts: object) -> bytes:
    """Return the hexadecimal digest of `parts`, such as the fields of a `TrackletKey`, or a camera and a track."""
    return hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=_DIGEST_BYTES).hexdigest().encode()
