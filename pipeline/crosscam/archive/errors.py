"""The exceptions that archive functions propagate, for callers that do not import the database driver."""

import sqlite3

ArchiveError = sqlite3.DatabaseError
"""Any database failure, including a corrupt file."""
ArchiveOperationalError = sqlite3.OperationalError
"""A failure that a retry can overcome, such as a lock timeout or a full disk."""
