import contextlib
import dataclasses

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosscam.alerts.visits import Visit
from crosscam.errors import NewerFormatError
from crosscam.messages import types
from crosscam.messages.alert import Alert
from crosscam.messages.codec import MessageError, decode, encode_message
from crosscam.messages.types import Command, Event, MergeGuard, Observation
from crosscam.redis_store.gallery_store import CameraPairState, GalleryHeader
from crosscam.redis_store.worker_reports import CameraReport, WorkerReport
from people import create_observation

OBSERVATION = dataclasses.replace(
    create_observation(1, "Café", 3, 1.5, beside=[4]), patches=np.eye(4, 3), crop_jpeg=b"\xff\xd8"
)


def test_decode_inverts_encode():
    event = Event("1/door/1/1/0", "split", 1.5, 2, 1, "door", 1, 0.0, None)
    assert decode(encode_message(event), Event) == event
    for name, value in vars(decode(encode_message(OBSERVATION), Observation)).items():
        expected = getattr(OBSERVATION, name)
        assert np.allclose(value, expected, atol=1e-3) if isinstance(expected, np.ndarray) else value == expected


def test_event_keeps_the_format_version_that_subscribers_decode():
    assert msgpack.unpackb(encode_message(Event("1", "forget", 0, 1)))["version"] == 1


def test_decode_rejects_newer_format_version():
    with pytest.raises(NewerFormatError, match="version 3"):
        decode(msgpack.packb(msgpack.unpackb(encode_message(OBSERVATION)) | {"version": 3}), Observation)


@given(st.lists(st.tuples(st.integers(0, 1000), st.binary(min_size=1, max_size=4)), min_size=1, max_size=3))
def test_corrupt_bytes_are_rejected_or_decode_to_valid_observation(corruptions):
    content = bytearray(encode_message(dataclasses.replace(OBSERVATION, context_jpeg=None)))
    for index, corruption in corruptions:
        index %= len(content)
        content[index : index + len(corruption)] = corruption
    with contextlib.suppress(MessageError, NewerFormatError):
        observation = decode(bytes(content), Observation)
        assert np.isfinite([*observation.embedding.ravel(), observation.time, *observation.box]).all()


scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=5) | st.binary()
keys = st.sampled_from(["shape", "float16", "version", "a"])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner), max_leaves=6)


@settings(max_examples=300)
@given(st.sampled_from(["version", *vars(OBSERVATION)]), values)
def test_arbitrary_field_value_is_rejected_or_can_be_reencoded(field, value):
    with contextlib.suppress(MessageError, NewerFormatError):
        observation = decode(msgpack.packb(msgpack.unpackb(encode_message(OBSERVATION)) | {field: value}), Observation)
        assert decode(encode_message(observation), Observation).key == observation.key
        assert max(abs(observation.track), abs(observation.frame)) < 2**63


MESSAGE_TYPES = [value for value in vars(types).values() if dataclasses.is_dataclass(value)]


@pytest.mark.parametrize(
    "message_type", [*MESSAGE_TYPES, Alert, Visit, GalleryHeader, CameraPairState, WorkerReport, CameraReport]
)
def test_wire_fields_list_every_dataclass_field(message_type):
    assert list(message_type.WIRE_FIELDS) == [field.name for field in dataclasses.fields(message_type)]


def test_encode_ignores_attribute_outside_wire_fields():
    event, alert = Event("1", "forget", 0, 1), Alert("1", "rule", "enters", "door", 0, 1)
    expected = encode_message(event), alert.to_json()
    for message in (event, alert):
        object.__setattr__(message, "cached_value", 1)
    assert (encode_message(event), alert.to_json()) == expected


def test_merge_guard_is_encoded_only_when_set():
    assert "merge_guard" not in msgpack.unpackb(encode_message(Command("1", "forget", 1)))
    command = Command("1", "forget", 1, merge_guard=MergeGuard((2,), 7))
    assert decode(encode_message(command), Command) == command
