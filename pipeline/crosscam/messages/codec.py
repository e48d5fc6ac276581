"""Versioned msgpack encoding. An array is encoded as its shape and its little-endian float16 bytes.

A message type is a dataclass whose `WIRE_FIELDS` lists the encoded fields in order. Fields in its optional
`OMITTED_IF_NONE` are encoded only when they are set. A named tuple is encoded as an array.
"""

from functools import cache
from typing import Any, ClassVar, Protocol, TypeVar

import msgpack
import numpy as np
from pydantic import ConfigDict, TypeAdapter, with_config

from crosscam.errors import CrosscamError, NewerFormatError

VERSION = 2
"""The format version of every type without its own `FORMAT_VERSION`. Version 2 only adds fields with defaults."""
Message = TypeVar("Message")


class Encodable(Protocol):
    WIRE_FIELDS: ClassVar[tuple[str, ...]]


class MessageError(CrosscamError):
    """The bytes are not a valid message."""


def encode_message(message: Encodable) -> bytes:
    return msgpack.packb({"version": _get_version(type(message)), **_get_fields(message)}, default=_encode_value)


def decode(content: bytes, kind: type[Message]) -> Message:
    """Decode and validate `content`. Raise `NewerFormatError` for a newer format version, or else `MessageError`."""
    try:
        fields = msgpack.unpackb(content, object_hook=_decode_map)
        version = fields.pop("version")
        if version > (supported_version := _get_version(kind)):
            raise NewerFormatError("a message", version, supported_version)
        return _get_validator(kind).validate_python(fields)  # type: ignore[arg-type]
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        raise MessageError(f"the message is not a valid {kind.__name__} ({type(error).__name__})") from None


def _get_version(message_type: type) -> int:
    return getattr(message_type, "FORMAT_VERSION", VERSION)


def _get_fields(message: Encodable) -> dict[str, Any]:
    fields = {name: getattr(message, name) for name in message.WIRE_FIELDS}
    for name in getattr(message, "OMITTED_IF_NONE", ()):
        if fields[name] is None:
            del fields[name]
    return fields


def _encode_value(value: np.ndarray | Encodable) -> dict[str, Any]:
    if isinstance(value, np.ndarray):
        return {"shape": value.shape, "float16": value.astype("<f2").tobytes()}
    return _get_fields(value)


def _decode_map(fields: dict[str, Any]) -> Any:
    if not isinstance(fields.get("float16"), bytes):
        return fields
    array = np.frombuffer(fields["float16"], "<f2").reshape(fields["shape"]).astype(np.float32)
    if not np.isfinite(array).all():
        raise ValueError("the array contains NaN or infinity")
    return array


@cache
def _get_validator(message_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(with_config(ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))(message_type))
