"""A `forget` command with a merge guard, and a merge that is made after the sender has checked."""

import dataclasses

import pytest

from crosscam.messages.types import Command, MergeGuard
from crosscam.redis_store.work_stream import send_command
from people import create_embedding, create_tracklet
from running import drain_session

MERGE = Command("1", "merge", 1, 2)


def create_guard(site, *expected_identities):
    return MergeGuard(expected_identities, site.redis_context.store.read_event_sequence())


def process_forget(site, matcher, guard):
    send_command(site.client, site.keys, Command("2", "forget", 1, merge_guard=guard))
    drain_session(matcher)
    drain_session(site.start_archiver())
    return site.redis_context.store.read_reply("2")


@pytest.fixture
def site(running_site):
    running_site.process_observations(
        *(create_tracklet(person, "door", person, 900 + 5 * person) for person in (1, 2, 3))
    )
    return running_site


@pytest.mark.parametrize("is_committed_by_predecessor", [False, True])
def test_forget_is_refused_after_unexpected_merge(site, is_committed_by_predecessor):
    guard = create_guard(site)
    send_command(site.client, site.keys, MERGE)
    if is_committed_by_predecessor:
        drain_session(site.start_matcher())
    reply = process_forget(site, site.start_matcher(), guard)
    assert reply["is_merge_conflict"] and "person 1 has been merged with person 2" in reply["refusal"]
    assert site.read_archived_identities() == {("door", 1): 1, ("door", 2): 1, ("door", 3): 3}
    assert not site.client.zcard(site.keys.tombstones)
    assert not site.redis_context.store.count_pending_commands()


def test_forget_is_refused_after_merge_by_reclustering(site):
    guard, tracklet = create_guard(site), create_tracklet(1, "hall", 1, 950)
    tracklet[0] = dataclasses.replace(tracklet[0], embedding=create_embedding(99), quality=0.1)
    site.process_observations(tracklet)
    assert [(event.identity, event.by_hand) for event in site.read_events() if event.kind == "merge"] == [(1, False)]
    assert process_forget(site, site.start_matcher(), guard)["is_merge_conflict"]
    assert len(site.read_archived_identities()) == 4


@pytest.mark.parametrize(
    ("merge", "expected_identities", "expected_count"), [(MERGE, [2], 2), (Command("1", "merge", 2, 3), [], 1)]
)
def test_forget_proceeds_after_expected_or_unrelated_merge(site, merge, expected_identities, expected_count):
    guard = create_guard(site, *expected_identities)
    send_command(site.client, site.keys, merge)
    assert process_forget(site, site.start_matcher(), guard)["appearances"] == expected_count
