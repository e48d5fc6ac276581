"""The audit log of searches, watchlist changes, corrections and erasures. It contains no images and no labels."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from crosscam.common.files import create_private_directory

_RETENTION_MONTHS = 12


class AuditLog:
    """One JSON Lines file per month."""

    def __init__(self, data_dir: Path) -> None:
        self._directory = data_dir / "audit"

    def record_action(self, actor: str, action: str, **details: object) -> None:
        now = datetime.now(UTC)
        line = json.dumps({"time": round(now.timestamp(), 3), "actor": actor, "action": action, **details})
        path = create_private_directory(self._directory) / f"{now:%Y-%m}.jsonl"
        with open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(line + "\n")

    @contextmanager
    def record_request(
        self, actor: str, action: str, request_id: str, **details: object
    ) -> Iterator[dict[str, object]]:
        """Record the request as pending, and again after the block if the block has filled the yielded dict."""
        self.record_action(actor, action, **details, request=request_id, outcome="pending")
        result: dict[str, object] = {}
        try:
            yield result
        finally:
            if result:
                self.record_action(actor, action, **details, request=request_id, **result)

    def delete_expired_files(self, site_time: float) -> None:
        now = datetime.fromtimestamp(site_time, UTC)
        year, month = divmod(12 * now.year + now.month - 1 - _RETENTION_MONTHS, 12)
        for path in self._directory.glob("*.jsonl"):
            if path.stem < f"{year}-{month + 1:02}":
                path.unlink(missing_ok=True)

    def read_latest_entries(self, count: int) -> list[dict[str, Any]]:
        """Return up to `count` entries, newest first, with only the latest per request. Skip truncated lines."""
        entries: dict[object, dict[str, Any]] = {}
        for path in sorted(self._directory.glob("*.jsonl"), reverse=True):
            for line in reversed(path.read_text().splitlines()):
                if line.count('{"time"') == 1 and line.endswith("}"):
                    entry = json.loads(line)
                    entries.setdefault(entry.pop("request", len(entries)), entry)
                if len(entries) == count:
                    return list(entries.values())
        return list(entries.values())
