"""The alert type and its JSON encoding. This module imports no third-party package."""

import base64
import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from crosscam.errors import NewerFormatError

VERSION = 1


@dataclass(frozen=True)
class Alert:
    WIRE_FIELDS: ClassVar[tuple[str, ...]] = (
        "id", "rule", "when", "camera", "time", "confidence", "identity", "track", "since", "box", "watch", "label",
        "withdraws", "crop_jpeg", "sequence", "erased_identities", "erased_alerts",
    )  # fmt: skip

    id: str
    """Stable across redeliveries, so a subscriber can deduplicate by it."""
    rule: str
    when: str
    """The kind of rule: `watched`, `enters`, `stays`, `moves` or `silent`; or `forget` for an erasure notice."""
    camera: str
    time: float
    """The capture time in seconds since the Unix epoch."""
    confidence: float
    identity: int | None = None
    track: int | None = None
    since: float | None = None
    box: tuple[float, float, float, float] | None = None
    """Left, top, width and height, in frame pixels."""
    watch: str | None = None
    label: str | None = None
    withdraws: str | None = None
    """The id of an earlier alert that was a false positive. If it is set, this message is not a new alarm."""
    crop_jpeg: bytes | None = dataclasses.field(default=None, repr=False)
    sequence: int = 0
    """The site's alert sequence number, starting at 1."""
    erased_identities: tuple[int, ...] = ()
    """In an erasure notice: every identity that the person has had."""
    erased_alerts: tuple[str, ...] = ()
    """In an erasure notice: the ids of the person's alerts that were still in Redis."""

    @classmethod
    def create_erasure_notice(
        cls, notice_id: str, time: float, identities: Iterable[int], alert_ids: Iterable[str]
    ) -> Self:
        """Create a notice that withdraws its own id, so that a subscriber that ignores `when` raises no alarm."""
        return cls(
            id=notice_id,
            rule="forget",
            when="forget",
            camera="",
            time=time,
            confidence=0.0,
            withdraws=notice_id,
            erased_identities=tuple(sorted(identities)),
            erased_alerts=tuple(alert_ids),
        )

    def to_dict(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.WIRE_FIELDS}
        crop_base64 = base64.b64encode(self.crop_jpeg).decode() if self.crop_jpeg else None
        return {"version": VERSION, **fields, "crop_jpeg": crop_base64}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_json(cls, content: str | bytes) -> Self:
        """Parse an alert, ignoring unknown fields."""
        fields = json.loads(content)
        if fields["version"] > VERSION:
            raise NewerFormatError("an alert", fields["version"], VERSION)
        fields["crop_jpeg"] = fields["crop_jpeg"] and base64.b64decode(fields["crop_jpeg"])
        values: dict[str, Any] = {name: fields[name] for name in cls.WIRE_FIELDS if name in fields}
        values |= {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
        return cls(**values)
