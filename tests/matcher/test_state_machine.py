"""Observations, corrections, erasures and restarts in any order, against a model of each track's identity."""

import itertools

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from crosscam.archive.database import Archive
from crosscam.export.identities import IdentityHistory
from crosscam.messages.types import Command, TrackletKey
from crosscam.redis_store import work_stream
from crosscam_workers.runtime.redis_context import open_redis_context
from people import create_fake_jpeg, create_tracklet
from running import RunningSite, create_synthetic_site, drain_session, find_in_files

INDEX = st.integers(0, 20)


class SiteMachine(RuleBasedStateMachine):
    """Each track shows a new person, so only the commands join tracks. Roles advance only in rules."""

    def __init__(self, redis_context, directory):
        super().__init__()
        redis_context.client.flushall()
        self.site = RunningSite(redis_context, directory, create_synthetic_site())
        self.sessions = {"archiver": self.site.start_archiver(), "matcher": self.site.start_matcher()}
        self.numbers = itertools.count(1)
        self.tracklets, self.identity_by_track, self.erased_tracks, self.erased_identities = {}, {}, set(), []
        self.last_identity = 0

    def choose_track(self, index):
        return sorted(self.identity_by_track)[index % len(self.identity_by_track)]

    def create_identity(self):
        self.last_identity += 1
        return self.last_identity

    def send_command(self, *fields):
        work_stream.send_command(self.site.client, self.site.keys, Command(f"{next(self.numbers):04}", *fields))

    @rule(camera=st.sampled_from(["door", "hall"]))
    def observe_new_person(self, camera):
        track = next(self.numbers)
        self.tracklets[track], self.identity_by_track[track] = (
            create_tracklet(track, camera, track, 5 * track, 1),
            self.create_identity(),
        )
        self.site.send_observations(self.tracklets[track])

    @precondition(lambda self: self.tracklets)
    @rule(index=INDEX)
    def resend_tracklet(self, index):
        self.site.send_observations(list(self.tracklets.values())[index % len(self.tracklets)])

    @precondition(lambda self: self.erased_tracks)
    @rule(index=INDEX)
    def continue_erased_track(self, index):
        track = sorted(self.erased_tracks)[index % len(self.erased_tracks)]
        self.site.send_observations(
            create_tracklet(track, self.tracklets[track][0].camera, track, 5 * next(self.numbers), 1)
        )

    @precondition(lambda self: len(set(self.identity_by_track.values())) > 1)
    @rule(first=INDEX, second=INDEX)
    def merge_identities(self, first, second):
        identities = sorted(set(self.identity_by_track.values()))
        kept, previous = sorted((identities.pop(first % len(identities)), identities[second % len(identities)]))
        self.send_command("merge", previous, kept)
        self.identity_by_track = {
            track: kept if number == previous else number for track, number in self.identity_by_track.items()
        }

    @precondition(lambda self: len(set(self.identity_by_track.values())) < len(self.identity_by_track))
    @rule(index=INDEX)
    def split_track(self, index):
        identities = list(self.identity_by_track.values())
        tracks = [track for track, identity in self.identity_by_track.items() if identities.count(identity) > 1]
        first = self.tracklets[track := tracks[index % len(tracks)]][0]
        key = TrackletKey(first.camera, track, float(self.site.start + first.since))
        self.send_command("split", self.identity_by_track[track], None, (key,))
        self.identity_by_track[track] = self.create_identity()

    @precondition(lambda self: self.identity_by_track)
    @rule(index=INDEX)
    def forget_identity(self, index):
        identity = self.identity_by_track[self.choose_track(index)]
        self.send_command("forget", identity)
        self.erased_identities.append(identity)
        self.erased_tracks |= {track for track, number in self.identity_by_track.items() if number == identity}
        self.identity_by_track = {
            track: number for track, number in self.identity_by_track.items() if number != identity
        }

    @rule()
    def forget_unknown_identity(self):
        self.send_command("forget", 9999)

    @rule(role=st.sampled_from(["matcher", "archiver"]))
    def process_batch(self, role):
        self.sessions[role].process_batch()

    @rule(role=st.sampled_from(["matcher", "archiver"]))
    def restart_role(self, role):
        self.site.archive = Archive(self.site.archive.directory)
        self.sessions[role] = getattr(self.site, f"start_{role}")()

    def teardown(self):
        site = self.site
        for role in ("matcher", "archiver"):
            drain_session(self.sessions[role])
        assert {
            track: identity for (_, track), identity in site.read_archived_identities().items()
        } == self.identity_by_track
        events = site.read_events()
        history = IdentityHistory(events)
        for (camera, track), identity in site.read_archived_identities().items():
            assert history.identities(camera, track, np.array([site.start + 5.0 * track])).tolist() == [identity]
        assert sorted(event.identity for event in events if event.kind == "forget") == sorted(self.erased_identities)
        assert [alert.when for alert in site.read_alerts()] == ["forget"] * len(self.erased_identities)
        assert not {event.track for event in events} & self.erased_tracks
        for track in self.tracklets:
            is_stored = bool(find_in_files(site.archive.directory, create_fake_jpeg(track)[:60]))
            assert is_stored == (track not in self.erased_tracks)
        assert not any(map(site.client.hlen, (site.keys.commands, site.keys.erasures)))
        assert not site.client.xlen(site.keys.dead_letters)


def test_site_agrees_with_model(redis_url, tmp_path, monkeypatch):
    monkeypatch.setattr(work_stream, "_BLOCK_MILLISECONDS", None)
    directories = (tmp_path / str(number) for number in itertools.count())
    with open_redis_context(redis_url, "site", None) as redis_context:
        run_state_machine_as_test(
            lambda: SiteMachine(redis_context, next(directories)),
            settings=settings(max_examples=25, stateful_step_count=30),
        )
