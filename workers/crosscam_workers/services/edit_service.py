"""Changing the watchlist, and correcting or erasing people. Each change is audited."""

import secrets
import time
from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from crosscam.archive.database import Archive
from crosscam.archive.erasure import find_person
from crosscam.archive.people import list_appearance_tracklets, list_appearances, resolve_identity
from crosscam.errors import CrosscamError, NotFoundError
from crosscam.messages.types import Command, MergeGuard, Watch
from crosscam.redis_store.journal import scan_journal
from crosscam.redis_store.watchlist import Watchlist
from crosscam.redis_store.work_stream import read_pending_commands, send_command
from crosscam.redis_store.worker_reports import read_workers
from crosscam_workers.runtime.audit import AuditLog
from crosscam_workers.runtime.redis_context import RedisContext

if TYPE_CHECKING:
    from crosscam_workers.services.search_service import QueryPerson

_REPLY_TIMEOUT_SECONDS = 10


class CommandPendingError(CrosscamError):
    """The reply timed out. The command stays in Redis, and is applied when the roles next run."""


class MergeConflictError(CrosscamError):
    """An erasure would include an identity that the caller did not expect."""


@dataclass(frozen=True)
class ErasureResult:
    """The numbers of erased items, and whether the archive's and Redis's files were rewritten."""

    identity: int
    appearances: int
    alerts: int
    events: int
    watches: int
    archive_rewritten: bool
    redis_rewritten: bool

    def to_dict(self) -> dict[str, Any]:
        return {
            "identity": self.identity,
            "appearances": self.appearances,
            "alerts": self.alerts,
            "events": self.events,
            "watches": self.watches,
            "archive_rewritten": self.archive_rewritten,
            "redis_rewritten": self.redis_rewritten,
        }


class EditService:
    def __init__(
        self,
        redis_context: RedisContext,
        audit_log: AuditLog,
        actor: str,
        start_missing_roles: Callable[[], None] = lambda: None,
    ) -> None:
        """`start_missing_roles` is called repeatedly while a reply is awaited."""
        self._redis_context, self._audit_log, self._actor = redis_context, audit_log, actor
        self._start_missing_roles = start_missing_roles
        self._watchlist = Watchlist(redis_context.client, redis_context.keys)

    def add_watch(self, person: "QueryPerson", embedder: str, label: str, duration_seconds: float) -> Watch:
        watch = self._watchlist.add(label, duration_seconds, person.identity, embedder, person.embedding, person.crops)
        self._audit_log.record_action(
            self._actor, "watch add", watch=watch.id, identity=watch.identity, expires=watch.expires
        )
        return watch

    def remove_watch(self, watch_id: str) -> None:
        self._watchlist.remove(watch_id)
        self._audit_log.record_action(self._actor, "watch remove", watch=watch_id)

    def merge_identities(self, archive: Archive, first: int, second: int) -> int:
        """Merge two people, and return the identity that remains."""
        first, second = resolve_identity(archive, first), resolve_identity(archive, second)
        if first == second:
            raise CrosscamError(f"both identities are already person {first}")
        return self._execute_command(Command(_create_command_id(), "merge", first, second), other=second)["identity"]

    def split_appearance(self, archive: Archive, appearance_id: int) -> int:
        """Move the appearance to a new identity, and return that identity."""
        identity, tracklet_keys, next_start = list_appearance_tracklets(archive, appearance_id)
        if len(list_appearances(archive, identity)) < 2:
            raise CrosscamError(f"appearance {appearance_id} is the only appearance of person {identity}")
        command = Command(_create_command_id(), "split", identity, None, tuple(tracklet_keys), next_start)
        return self._execute_command(command, appearance=appearance_id)["identity"]

    def erase_person(self, identity: int, merge_guard: MergeGuard | None = None) -> ErasureResult:
        """Erase the person. With `merge_guard`, the matcher refuses if an unexpected merge reaches it first."""
        command = Command(_create_command_id(), "forget", identity, merge_guard=merge_guard)
        return ErasureResult(**self._execute_command(command))

    def check_merged_identities(self, archive: Archive, identity: int, expected_identities: Set[int]) -> MergeGuard:
        """Refuse and audit an erasure of `identity` if it has been merged with one outside `expected_identities`.

        Return the guard for `erase_person`, which covers the merges that happen after this check.
        """
        guard = MergeGuard(tuple(sorted(expected_identities)), self._redis_context.store.read_event_sequence())
        if unexpected_identities := self._find_merged_identities(archive, identity) - expected_identities:
            self._audit_log.record_action(self._actor, "forget", identity=identity, outcome="refused")
            names = ", ".join(f"person {other}" for other in sorted(unexpected_identities))
            raise MergeConflictError(
                f"nothing was erased, because person {identity} has been merged with {names} in the meantime: "
                "review their appearances and try again"
            )
        return guard

    def _execute_command(self, command: Command, **audit_details: object) -> dict[str, Any]:
        """Send and audit `command`. Return its reply, or raise its refusal."""
        with self._audit_log.record_request(
            self._actor, command.kind, command.id, identity=command.identity, **audit_details
        ) as audit_result:
            send_command(self._redis_context.client, self._redis_context.keys, command)
            reply = self._wait_for_reply(command)
            if "refusal" in reply:
                audit_result["outcome"] = "refused"
                if reply.get("is_merge_conflict"):
                    raise MergeConflictError(reply["refusal"])
                raise (NotFoundError if reply.get("is_unknown") else CrosscamError)(reply["refusal"])
            audit_result["outcome"] = "done"
            if command.kind == "forget":
                audit_result["appearances"] = reply["appearances"]
            else:
                audit_result["result"] = reply["identity"]
        return reply

    def _wait_for_reply(self, command: Command) -> dict[str, Any]:
        """Poll for the reply. An erasure does not time out while an archiver is healthy: VACUUM can take minutes."""
        store, deadline = self._redis_context.store, time.monotonic() + _REPLY_TIMEOUT_SECONDS
        while (reply := store.read_reply(command.id)) is None:
            self._start_missing_roles()
            if store.is_erasure_pending(command.id) and self._has_healthy_archiver():
                deadline = time.monotonic() + _REPLY_TIMEOUT_SECONDS
            if time.monotonic() > deadline:
                raise CommandPendingError(
                    f"the {command.kind} request got no reply within {_REPLY_TIMEOUT_SECONDS} s "
                    "and is still pending in Redis: see `crosscam status`"
                )
            time.sleep(0.02)
        return reply

    def _find_merged_identities(self, archive: Archive, identity: int) -> set[int]:
        """Return the identities merged into `identity`, including those of merges that have not been archived yet.

        A merge moves from the pending commands to the journal to the archive, so reading in that order misses none.
        """
        client, keys, identities = self._redis_context.client, self._redis_context.keys, set[int | None]()
        for command in read_pending_commands(client, keys):
            if command.kind == "merge" and identity in (command.identity, command.other):
                identities |= {command.identity, command.other}
        for record in scan_journal(client, keys):
            events = record.entry.events if record.entry else ()  # the archiver also skips a malformed entry
            identities |= {event.previous for event in events if event.kind == "merge" and event.identity == identity}
        identities |= find_person(archive, identity).merged_identities
        return {other for other in identities if other and other != identity}

    def _has_healthy_archiver(self) -> bool:
        workers = read_workers(self._redis_context.client, self._redis_context.keys, self._redis_context.clock())
        return any(worker.role == "archivist" and not worker.problem for worker in workers)


def _create_command_id() -> str:
    """Return a unique id that sorts by creation time."""
    return f"{time.time_ns():016x}{secrets.token_hex(4)}"
