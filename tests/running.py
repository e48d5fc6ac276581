"""A matcher and an archiver on a real Redis, driven one batch at a time with synthetic observations."""

import contextlib
import dataclasses
import json
import secrets
import threading

from crosscam.archive.database import Archive
from crosscam.config.site import Site
from crosscam.messages.alert import Alert
from crosscam.messages.codec import decode
from crosscam.messages.types import Command, Event
from crosscam.redis_store.clock import SiteClock
from crosscam.redis_store.lease import Lease
from crosscam.redis_store.watchlist import Watchlist
from crosscam.redis_store.work_stream import encode_work, publish_work, send_command
from crosscam_workers.archiver.role import ArchiverSession
from crosscam_workers.matcher.role import MatcherJob, MatcherSession
from crosscam_workers.runtime.audit import AuditLog
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
from crosscam_workers.runtime.redis_context import open_redis_context
from crosscam_workers.services.edit_service import EditService
from crosscam_workers.services.supervisor import Supervisor
from people import SyntheticModels, create_fake_jpeg


def create_synthetic_site(**settings):
    return Site.model_validate({"cameras": [{"source": name} for name in ("door", "hall", "yard")], **settings})


def drain_session(session):
    while session.process_batch():
        pass


def find_in_files(directory, content):
    return [path.name for path in directory.rglob("*") if path.is_file() and content in path.read_bytes()]


@contextlib.contextmanager
def open_running_site(directory, url=None, **settings):
    with open_redis_context(url, settings.get("name", "site"), directory) as redis_context:
        yield RunningSite(redis_context, directory, create_synthetic_site(**settings))


class RunningSite:
    def __init__(self, redis_context, directory, site):
        self.redis_context, self.client, self.keys, self.site = (
            redis_context,
            redis_context.client,
            redis_context.keys,
            site,
        )
        self.archive, self.models = Archive(directory, create=True), SyntheticModels()
        self.start = round(redis_context.clock()) - 1000
        self.edit_service = EditService(redis_context, AuditLog(directory), "test")

    def send_observations(self, *tracklets):
        """Publish the observations in time order. Their times are relative to `start`, 1000 s ago."""
        observations = sorted(
            (observation for tracklet in tracklets for observation in tracklet),
            key=lambda observation: observation.time,
        )
        shifted_observations = [
            dataclasses.replace(observation, time=self.start + observation.time, since=self.start + observation.since)
            for observation in observations
        ]
        publish_work(self.client, self.keys, map(encode_work, shifted_observations), 3600, self.redis_context.clock())

    def _acquire_role(self, role):
        self.client.delete(self.keys.get_lease_key(role))
        lease = Lease(self.client, self.keys, role, role)
        assert lease.acquire()
        return WorkerHeartbeat(self.redis_context, role, self.models.tag), lease

    def replace_clock(self, get_time):
        class InjectedClock(SiteClock):
            __call__ = staticmethod(get_time)

        self.redis_context = dataclasses.replace(self.redis_context, clock=InjectedClock(self.client, self.keys))

    def start_matcher(self):
        """Return a new session that has taken over the lease, as after a crash."""
        heartbeat, lease = self._acquire_role("matcher")
        return MatcherSession(heartbeat, MatcherJob(lambda: self.site, self.models), lease)

    def start_archiver(self):
        heartbeat, lease = self._acquire_role("archivist")
        return ArchiverSession(heartbeat, self.archive, self.site, self.models, lease)

    def process_observations(self, *tracklets):
        self.send_observations(*tracklets)
        for start_session in (self.start_matcher, self.start_archiver):
            session = start_session()
            drain_session(session)
            session.finish()

    @contextlib.contextmanager
    def run_role_threads(self):
        for role in ("matcher", "archivist"):
            self.client.delete(self.keys.get_lease_key(role))
        with Supervisor(self.redis_context, self.models, threading.Event()) as supervisor:
            supervisor.start_archiver(self.archive, self.site)
            supervisor.start_matcher(MatcherJob(lambda: self.site, self.models))
            yield supervisor

    def forget_identity(self, identity, matcher=None):
        """Process an erasure with `matcher`, or a new one, and a new archiver. Return the reply."""
        command = Command(secrets.token_hex(4), "forget", identity)
        send_command(self.client, self.keys, command)
        drain_session(matcher or self.start_matcher())
        drain_session(self.start_archiver())
        return json.loads(self.client.get(self.keys.get_reply_key(command.id)))

    def add_watch(self, person, identity=None, seconds=60):
        fields = (
            f"label {person}",
            seconds,
            identity,
            "test",
            SyntheticModels().create_embedding(person),
            [create_fake_jpeg(person)],
        )
        return Watchlist(self.client, self.keys).add(*fields)

    def read_events(self):
        return [decode(fields[b"data"], Event) for _, fields in self.client.xrange(self.keys.events)]

    def read_alerts(self):
        return [Alert.from_json(fields[b"json"]) for _, fields in self.client.xrange(self.keys.alerts)]

    def read_archived_identities(self):
        """Return the identity of the latest tracklet of each (camera, track)."""
        rows = self.archive.execute("SELECT camera, track, identity FROM sightings ORDER BY since")
        return {(camera, track): identity for camera, track, identity in rows}
