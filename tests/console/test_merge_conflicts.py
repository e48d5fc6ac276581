"""The check before an erasure also finds merges that have not reached the archive."""

from unittest.mock import MagicMock

import pytest
from fastapi.testclient import TestClient

from crosscam.archive.database import Archive
from crosscam.messages.codec import encode_message
from crosscam.messages.types import Command, Event, JournalEntry
from crosscam.redis_store.work_stream import send_command
from crosscam_workers.console.server import create_app
from crosscam_workers.runtime.audit import AuditLog
from crosscam_workers.runtime.redis_context import open_redis_context
from crosscam_workers.services.edit_service import EditService, MergeConflictError


def queue_merge_command(redis_context, identity, other_identity):
    send_command(
        redis_context.client, redis_context.keys, Command(f"merge-{identity}", "merge", other_identity, identity)
    )


def append_merge_to_journal(redis_context, identity, other_identity):
    event = Event(f"merge-{identity}", "merge", 0.0, identity, previous=other_identity)
    redis_context.client.xadd(
        redis_context.keys.journal,
        {"sequence": identity, "data": encode_message(JournalEntry("embedder", [], [], [event], {}))},
    )
    redis_context.client.xadd(redis_context.keys.journal, {"data": b"malformed"})


@pytest.mark.parametrize("add_merge", [queue_merge_command, append_merge_to_journal])
def test_check_merged_identities_refuses_only_unexpected_unarchived_merge(redis_url, tmp_path, add_merge):
    archive = Archive(tmp_path, create=True)
    with open_redis_context(redis_url, "site", None) as redis_context:
        edit_service = EditService(redis_context, AuditLog(tmp_path), "test")
        add_merge(redis_context, 13, 39)
        add_merge(redis_context, 14, 40)
        edit_service.check_merged_identities(archive, 13, {39})
        with pytest.raises(MergeConflictError, match="person 13 has been merged with person 39 in the meantime"):
            edit_service.check_merged_identities(archive, 13, set())


def test_erase_route_passes_merge_guard_and_returns_409_if_matcher_refuses():
    backend = MagicMock()
    edit_service = backend.open_correction_service.return_value.__enter__.return_value
    edit_service.erase_person.side_effect = MergeConflictError("merged after the check")
    client = TestClient(create_app(backend, "token", ["testserver"]), headers={"Authorization": "Bearer token"})
    response = client.delete("/api/people/13", params={"merged_identities": "39"})
    assert (response.status_code, response.json()) == (409, {"error": "merged after the check"})
    edit_service.check_merged_identities.assert_called_once_with(backend.archive, 13, {39})
    edit_service.erase_person.assert_called_once_with(13, edit_service.check_merged_identities.return_value)
