"""Parsing a camera's source. `str` and `repr` of a source omit its password."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from crosscam.common.urls import encode_credentials, redact_url

_SCHEMES = ("rtsp", "rtsps", "http", "https")
MAX_NAME_BYTES = 200


@dataclass(frozen=True, repr=False)
class Source:
    kind: Literal["file", "directory", "stream", "device"]
    address: str
    """The path or URL that FFmpeg opens. It may contain a password, so display `str(source)` instead."""

    @classmethod
    def parse(cls, text: str, base_directory: Path) -> "Source":
        if scheme := re.match(r"\s*([a-zA-Z][\w+.-]*)://", text):
            if scheme[1].lower() == "device":
                return cls("device", _parse_device(text[scheme.end() :].strip()))
            if scheme[1].lower() not in _SCHEMES:
                raise ValueError(f"{scheme[1]}:// is not supported; use one of {', '.join(_SCHEMES)}, device")
            return cls("stream", encode_credentials(text.strip()))
        path = base_directory / os.path.expanduser(text)  # noqa: PTH111  # pathlib raises for a file named ~name
        if path.is_char_device() or str(path).startswith(("/dev/video", "/dev/v4l/")):
            return cls("device", str(path))
        return cls("directory" if path.is_dir() else "file", str(path))

    @property
    def is_directory(self) -> bool:
        return self.kind == "directory"

    @property
    def is_live(self) -> bool:
        return self.kind in ("stream", "device")

    @property
    def default_name(self) -> str:
        if self.kind == "stream":
            return re.sub(r"[^\w.]+", "-", str(self).partition("://")[2]).strip("-.")[:60] or "camera"
        path = Path(str(self))
        return convert_to_camera_name(path.resolve().name if self.is_directory else path.stem)

    def __repr__(self) -> str:
        is_url = re.search(r"\b(rtsps?|https?)\b.*:.*[@=]", self.address, re.IGNORECASE)  # even a mistyped one
        return redact_url(self.address) if self.kind == "stream" or is_url else self.address


def convert_to_camera_name(file_name: str) -> str:
    """Return a valid camera name. Control characters, backslashes and bytes that are not UTF-8 are percent-encoded."""
    escaped = re.sub(r"[\\\x00-\x1f\x7f\udc80-\udcff]", lambda match: f"%{ord(match[0]) & 0xFF:02X}", file_name)
    name = escaped.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    return name if name.strip(". ") else "camera"


def _parse_device(index_or_name: str) -> str:
    """Return the device's address: an index or a name for AVFoundation, and a path for V4L2."""
    if sys.platform == "darwin" and index_or_name:
        return index_or_name
    if not index_or_name.isdecimal():
        raise ValueError("expected a device index, as in device://0; a device name is supported only on macOS")
    return f"/dev/video{int(index_or_name)}"
