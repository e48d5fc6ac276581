"""When passes start and when their results apply."""

import math
from collections.abc import Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor

from crosscam.linking.matcher import Matcher
from crosscam.linking.reclustering import PassResult, run_pass
from crosscam.messages.types import Event, Observation, TrajectoryBatch

_REPLAY_LAG_SECONDS = 0.2
_REVISIT_COUNT, _FINAL_REVISIT_COUNT = 4, 32
_MAX_LIVE_ENTRY_COUNT = 40
"""For one live pass. New tracks wait while its snapshot is built."""


class ReclusteringScheduler:
    """A matcher with its passes, which run on `executor`.

    Live, a pass is of bounded size and its result applies when it is ready. In a replay it applies at a fixed point
    of the stream, so that the events do not depend on the machine's speed.
    """

    def __init__(self, matcher: Matcher, executor: Executor, replay: bool) -> None:
        self.matcher, self._executor, self._is_replay = matcher, executor, replay
        self._running_pass: Future[PassResult] | None = None
        self._start_time = -math.inf
        self._has_backlog = False

    def add_message(self, message: Observation | TrajectoryBatch) -> list[Event]:
        events = self.advance_time(message.time)
        if isinstance(message, Observation):
            return events + self.matcher.add_observation(message)
        self.matcher.add_trajectories(message)
        return events

    def advance_time(self, time: float) -> list[Event]:
        """Apply and start the passes that are due up to this capture time."""
        events = self._apply_due_pass(time)
        start_time = max(self._start_time + self.matcher.settings.pass_seconds, self.matcher.time)
        if not self._running_pass and self.matcher.has_pending_tracklets and start_time < time:
            self._start_pass(start_time if self._is_replay else time)
            events += self._apply_due_pass(time)
        if not self._is_replay:
            self.matcher.advance_time(time)
        return events

    def start_backlog_pass(self) -> None:
        """Start a pass early if the last one had no room for every pending tracklet. Call it when no work waits."""
        if self._has_backlog and not self._running_pass:
            self._start_pass(self._start_time)

    def finish(self) -> list[Event]:
        """Apply the running pass and a last one. A replay ends with deep passes over every identity."""
        events = self.wait_for_pass()
        pass_count = -(-len(self.matcher.gallery.members) // _FINAL_REVISIT_COUNT) if self._is_replay else 0
        for number, revisit_count in enumerate([_FINAL_REVISIT_COUNT] * pass_count or [0]):
            self._start_pass(self.matcher.time, revisit_count, is_deep=self._is_replay and not number)
            events += self.wait_for_pass()
        return events

    def wait_for_pass(self) -> list[Event]:
        """Wait for the running pass, if there is one, and apply it."""
        running_pass, self._running_pass = self._running_pass, None
        return self.matcher.apply_pass(running_pass.result()) if running_pass else []

    def _start_pass(self, time: float, revisit_count: int = _REVISIT_COUNT, is_deep: bool = False) -> None:
        job = self.matcher.prepare_pass(revisit_count, math.inf if self._is_replay else _MAX_LIVE_ENTRY_COUNT, is_deep)
        self._start_time, self._has_backlog = time, self.matcher.has_pending_tracklets
        self._running_pass = self._executor.submit(run_pass, job)

    def _apply_due_pass(self, time: float) -> list[Event]:
        if not self._running_pass:
            return []
        due_time = self._start_time + _REPLAY_LAG_SECONDS if self._is_replay else time
        if due_time > time or not (self._is_replay or self._running_pass.done()):
            return []
        self.matcher.advance_time(due_time)
        return self.wait_for_pass()


def replay_messages(matcher: Matcher, messages: Iterable[Observation | TrajectoryBatch]) -> list[Event]:
    """Return the events that `crosscam run` would give for these messages, which are in the order of ingest."""
    with ThreadPoolExecutor(1) as executor:
        scheduler = ReclusteringScheduler(matcher, executor, replay=True)
        return [event for message in messages for event in scheduler.add_message(message)] + scheduler.finish()
