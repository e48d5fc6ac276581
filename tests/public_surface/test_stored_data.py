"""Messages, Redis keys, the archive and the shipped weights. Class names are not stored, so they are not pinned."""

import dataclasses
import inspect
import json
import re
import sqlite3
import typing
from contextlib import closing
from pathlib import Path

import pytest
from safetensors import safe_open

import crosscam
from crosscam.alerts.visits import Visit
from crosscam.archive.database import Archive
from crosscam.evaluation.feature_file import FEATURE_KEYS, LABEL_KEYS
from crosscam.messages.alert import Alert
from crosscam.messages.types import (
    Command,
    Erasure,
    Event,
    JournalEntry,
    Observation,
    Presence,
    Preview,
    TrackUpdate,
    TrajectoryBatch,
    Watch,
)
from crosscam.redis_store.gallery_store import CameraPairState, GalleryHeader
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.work_stream import encode_work, publish_work
from crosscam.redis_store.worker_reports import CameraReport, WorkerReport
from people import create_tracklet
from running import drain_session

MESSAGE_TYPES = {
    "alert": Alert,
    "camera-report": CameraReport,
    "command": Command,
    "erasure": Erasure,
    "event": Event,
    "gallery-header": GalleryHeader,
    "gallery-learnt": CameraPairState,
    "gallery-visit": Visit,
    "journal": JournalEntry,
    "observation": Observation,
    "presence": Presence,
    "preview": Preview,
    "track-update": TrackUpdate,
    "trajectory-batch": TrajectoryBatch,
    "watch": Watch,
    "worker-report": WorkerReport,
}


def describe_type(annotation, path):
    """Yield the fields of `annotation`. A named tuple is encoded as an array, so its fields have an index."""
    if typing.get_origin(annotation) is typing.Literal:
        yield from (f"{path} = {value}" for value in typing.get_args(annotation))
    elif dataclasses.is_dataclass(annotation):
        hints = typing.get_type_hints(annotation)
        fields = {field.name: field for field in dataclasses.fields(annotation)}
        for field in (fields[name] for name in annotation.WIRE_FIELDS):
            is_required = field.default is field.default_factory is dataclasses.MISSING
            yield f"{path}.{field.name}" + (" (required)" if is_required else "")
            yield from describe_type(hints[field.name], f"{path}.{field.name}")
    elif hasattr(annotation, "_fields"):
        for index, (name, hint) in enumerate(typing.get_type_hints(annotation).items()):
            yield f"{path}[{index}] {name}"
            yield from describe_type(hint, f"{path}[{index}]")
    else:
        for argument in typing.get_args(annotation):
            yield from describe_type(argument, path)


def test_message_fields_match_snapshot(assert_snapshot):
    lines = [line for label, message_type in MESSAGE_TYPES.items() for line in describe_type(message_type, label)]
    assert_snapshot("message_fields", lines)


def test_feature_file_keys_match_snapshot(assert_snapshot):
    assert_snapshot("feature_file_keys", [*FEATURE_KEYS, *LABEL_KEYS])


def test_redis_key_names_match_snapshot(assert_snapshot):
    keys = Keys("SITE")
    members = [member for name, member in inspect.getmembers(keys) if not name.startswith("_")]
    names = [member("NAME") if callable(member) else member for member in members]
    assert_snapshot("redis_keys", [name for name in names if name.startswith("crosscam:")])


def describe_redis_contents(client):
    for key in client.scan_iter():
        key_type = client.type(key).decode()
        label = re.sub(r":(watch|reply):.*", r":\1:ID", key.decode())
        yield f"{label} ({key_type})"
        if key_type == "stream":
            yield from (f"{label} {field.decode()}" for _, fields in client.xrange(key) for field in fields)
        elif label.endswith((":gallery", ":counters")):
            yield from (f"{label} {field.decode().partition(':')[0]}" for field in client.hkeys(key))


def test_redis_fields_match_snapshot(running_site, assert_snapshot):
    running_site.add_watch(1)
    running_site.send_observations(
        create_tracklet(1, "door", 1, 0), create_tracklet(1, "hall", 1, 20), create_tracklet(2, "hall", 2, 20)
    )
    batch = encode_work(TrajectoryBatch("door", running_site.start + 30, ()))
    publish_work(running_site.client, running_site.keys, [batch], 3600, running_site.redis_context.clock())
    lines = list(describe_redis_contents(running_site.client))
    drain_session(running_site.start_matcher())
    lines += describe_redis_contents(running_site.client)
    running_site.process_observations()
    running_site.forget_identity(1)
    assert_snapshot("redis_fields", [*lines, *describe_redis_contents(running_site.client)])


def test_archive_tables_match_snapshot(tmp_path, assert_snapshot):
    Archive(tmp_path, create=True)
    with closing(sqlite3.connect(tmp_path / "archive.sqlite")) as connection:
        rows = connection.execute(
            "SELECT tables.name, columns.name, columns.type FROM sqlite_schema AS tables,"
            " pragma_table_info(tables.name) AS columns WHERE tables.type = 'table' AND tables.name NOT LIKE 'sqlite%'"
        ).fetchall()
    assert_snapshot("archive_tables", [f"{table}.{column} {type_name}".strip() for table, column, type_name in rows])


def describe_metadata(name, text):
    yield f"metadata {name}"
    if text.startswith("{"):
        yield from (f"metadata {name}: {field}" for field in json.loads(text))


@pytest.mark.parametrize("name", ["pse", "dpml"])
def test_shipped_weights_match_snapshot(name, assert_snapshot):
    with safe_open(Path(crosscam.__file__).with_name("shipped") / f"{name}.safetensors", "numpy") as weights:
        lines = [f"tensor {key} {weights.get_slice(key).get_shape()}" for key in weights.keys()]  # noqa: SIM118
        lines += [line for item in weights.metadata().items() for line in describe_metadata(*item)]
    assert_snapshot(f"weights_{name}", lines)
