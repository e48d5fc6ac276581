"""The archive's schema, as migrations from an empty file to each version. The table `sightings` holds tracklets."""

import secrets
import sqlite3

SCHEMA_VERSION = 2
FIRST_INDEXED_TRACK, TRACKS_PER_FILE = 4 * 10**15, 10**6
"""Each indexed file has a separate range of track numbers, above the ranges of all ingest workers."""
CONTEXT_TABLES = ("contexts", "masked_contexts")
"""Context frames as they were captured, and those in which an erased person has been masked."""

_VERSION_1 = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
-- A Redis that a matcher wrote to, or a file that was indexed.
CREATE TABLE origins (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE NOT NULL, file TEXT, reached REAL, stored REAL NOT NULL);
CREATE TABLE sightings (
    id INTEGER PRIMARY KEY AUTOINCREMENT, origin INTEGER NOT NULL, camera TEXT NOT NULL, track INTEGER NOT NULL,
    since REAL NOT NULL, until REAL NOT NULL, identity INTEGER NOT NULL, stored REAL NOT NULL,
    revision INTEGER NOT NULL, code BLOB, UNIQUE (origin, camera, track, since));
CREATE INDEX by_identity ON sightings (identity);
CREATE INDEX by_camera ON sightings (camera, until);
CREATE INDEX by_revision ON sightings (revision);
CREATE TABLE vectors (
    id INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE,
    embedder TEXT NOT NULL, weight REAL NOT NULL, embedding BLOB NOT NULL);
CREATE INDEX by_embedder ON vectors (embedder);
CREATE TABLE crops (
    id INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE,
    time REAL NOT NULL, frame INTEGER NOT NULL, box TEXT NOT NULL, quality REAL NOT NULL, patches BLOB, jpeg BLOB);
CREATE TABLE contexts (id INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE, jpeg BLOB NOT NULL);
CREATE TABLE merges (previous INTEGER PRIMARY KEY, identity INTEGER NOT NULL, stored REAL NOT NULL);
CREATE INDEX by_survivor ON merges (identity);
"""
_VERSION_2 = f"""
-- `boxes` is a JSON list of `ContextBox`. Both columns are null for a frame whose people are unknown.
ALTER TABLE contexts ADD COLUMN time REAL;
ALTER TABLE contexts ADD COLUMN boxes TEXT;
CREATE TABLE masked_contexts (
    id INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE, jpeg BLOB NOT NULL, time REAL, boxes TEXT);
-- The tracklets that `run` archived from a recording. `key` is that of the origin that `index` would give the file.
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL, origin_key TEXT NOT NULL, camera TEXT NOT NULL,
    first_track INTEGER NOT NULL, is_complete INTEGER NOT NULL, stored REAL NOT NULL);
CREATE INDEX by_recording_key ON recordings (key);
-- The boxes of a tracklet from a recording, as in `paths.py`.
CREATE TABLE paths (id INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE, path BLOB NOT NULL);
-- Erased paths, by the digest of a recording key. They never expire, since a recording can be analysed at any time.
CREATE TABLE erased_paths (digest BLOB, path BLOB, stored REAL NOT NULL, PRIMARY KEY (digest, path)) WITHOUT ROWID;
-- Digests of erased identities, so that an `index` that is in progress does not restore them.
CREATE TABLE tombstones (digest BLOB PRIMARY KEY, stored REAL NOT NULL) WITHOUT ROWID;
CREATE INDEX by_merge_age ON merges (stored);
CREATE INDEX by_origin_age ON origins (stored);
UPDATE sightings SET track = track + {FIRST_INDEXED_TRACK} + {TRACKS_PER_FILE} * indexed.number
    FROM (SELECT id, row_number() OVER (ORDER BY id) AS number FROM origins WHERE file NOT NULL) AS indexed
    WHERE indexed.id = origin;
INSERT INTO meta SELECT 'indexed files', count(*) FROM origins WHERE file NOT NULL;
-- Only a rewrite can enable auto_vacuum in an existing file.
INSERT INTO meta SELECT 'needs rewrite', 1 FROM pragma_auto_vacuum WHERE auto_vacuum = 0;
"""


def migrate_schema(connection: sqlite3.Connection) -> None:
    """Migrate the file to `SCHEMA_VERSION` in one transaction. The caller must exclude concurrent migrations."""
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version >= SCHEMA_VERSION:
        return
    if not version:
        connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
    migrations = (f"{_VERSION_1} INSERT INTO meta VALUES ('id', '{secrets.token_hex(8)}');", _VERSION_2)
    with connection:
        connection.executescript(
            f"BEGIN IMMEDIATE; {''.join(migrations[version:])} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT"
        )
