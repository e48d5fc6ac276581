"""Analysing cameras in child processes, which are restarted when they die."""

import dataclasses
import heapq
import itertools
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from queue import Queue

from crosscam.errors import CrosscamError
from crosscam.video.health import CameraHealth
from crosscam_workers.ingest.analysis.process import AnalysisProcess, ProcessDiedError
from crosscam_workers.ingest.analysis.protocol import ProcessSettings, ServeJob
from crosscam_workers.ingest.analysis.types import AnalysisStatus, FrameResult, LivePlan, Publish, ReplayJob

log = logging.getLogger("crosscam.ingest")
_MAX_REPLAY_RESTARTS = 3
_MAX_QUEUED_BATCHES, _PUBLISH_BATCH_FRAMES = 16, 64
_FIRST_RESTART_DELAY_SECONDS, _MAX_RESTART_DELAY_SECONDS = 0.5, 30.0
_STALL_TIMEOUT_SECONDS, _STALL_HISTORY_SECONDS = 10, 600
"""The timeout doubles with each recent stall, so that a slow model can finish."""


class AnalyserPool:
    def __init__(self, settings: Sequence[ProcessSettings]) -> None:
        self._processes = [AnalysisProcess(process_settings) for process_settings in settings]
        self._plan, self._plan_lock = LivePlan(), threading.Lock()
        self._process_index_by_camera: dict[str, int] = {}
        """By camera name. A camera stays with its process, so that its tracks continue."""
        self._problems: dict[int, str] = {}
        """Why a process is being restarted, by its index."""
        try:
            self.summary = [process.wait_until_ready() for process in self._processes][0]  # noqa: RUF015
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        for process in self._processes:
            process.close()

    def replay(self, job: ReplayJob, publish: Publish, stop: threading.Event) -> None:
        process_count, rank_by_camera = (
            len(self._processes),
            {reader.name: rank for rank, reader in enumerate(job.readers)},
        )
        queues = [Queue[list[FrameResult] | None](_MAX_QUEUED_BATCHES) for _ in range(process_count)]
        streams = [itertools.chain.from_iterable(iter(queue.get, None)) for queue in queues]

        def forward_results(index: int) -> None:
            try:
                for batch in self._replay_partition(
                    index, dataclasses.replace(job, readers=job.readers[index::process_count]), stop
                ):
                    queues[index].put(batch)
            except BaseException:
                stop.set()
                raise
            finally:
                queues[index].put(None)

        with ThreadPoolExecutor(process_count, "results") as executor:
            futures = [executor.submit(forward_results, index) for index in range(process_count)]
            merged = heapq.merge(*streams, key=lambda result: (result.time, rank_by_camera[result.camera]))
            try:
                while batch := list(itertools.islice(merged, _PUBLISH_BATCH_FRAMES)):
                    publish(batch)
            except BaseException:
                stop.set()
                for _ in itertools.chain(*streams):  # unblocks the threads
                    pass
                raise
        for future in futures:
            future.result()

    def _replay_partition(self, index: int, job: ReplayJob, stop: threading.Event) -> Iterator[list[FrameResult]]:
        """Yield one process's batches. After a restart, the deterministic replay's repeated frames are skipped."""
        delivered_count = 0
        for restart_count in itertools.count():
            received_count = 0
            try:
                if restart_count:
                    self._restart_process(index)
                for batch in self._processes[index].run_job(job, stop):
                    yield batch[max(delivered_count - received_count, 0) :]
                    received_count += len(batch)
                    delivered_count = max(delivered_count, received_count)
                return
            except ProcessDiedError as error:
                if restart_count == _MAX_REPLAY_RESTARTS or stop.is_set():
                    raise
                log.warning("%s; restarting it", error)

    def serve(self, publish: Publish, stop: threading.Event, reserve_track_offset: Callable[[], int]) -> None:
        publish_lock = threading.Lock()

        def publish_with_lock(batch: list[FrameResult]) -> None:
            with publish_lock:
                publish(batch)

        with ThreadPoolExecutor(len(self._processes), "results") as executor:
            futures = [
                executor.submit(self._serve_partition, index, publish_with_lock, stop, reserve_track_offset)
                for index in range(len(self._processes))
            ]
            for future in futures:
                future.add_done_callback(lambda _: stop.set())
            self._kill_stalled_processes(futures, stop)
        for future in futures:
            future.result()

    def _kill_stalled_processes(self, futures: list[Future[None]], stop: threading.Event) -> None:
        """Monitor the processes until all `futures` have ended. The thread that serves a killed one restarts it."""
        stall_times: list[list[float]] = [[] for _ in futures]
        while wait(futures, timeout=0.25).not_done:
            now = time.monotonic()
            for process, times in zip(self._processes, stall_times, strict=True):
                times[:] = [stalled_at for stalled_at in times if now - stalled_at < _STALL_HISTORY_SECONDS]
                if process.kill_if_stalled(_STALL_TIMEOUT_SECONDS * 2 ** len(times)):
                    times.append(now)
            for index in list(self._problems) if stop.is_set() else ():  # it may be loading its models
                self._processes[index].kill()

    def _serve_partition(
        self, index: int, publish: Publish, stop: threading.Event, reserve_track_offset: Callable[[], int]
    ) -> None:
        restart_delay = _FIRST_RESTART_DELAY_SECONDS
        while not stop.is_set():
            try:
                if index in self._problems:
                    self._restart_process(index)
                job = ServeJob(reserve_track_offset())
                with self._plan_lock:
                    self._problems.pop(index, None)
                    self._send_plan(index)
                for batch in self._processes[index].run_job(job, stop):
                    publish(batch)
                    restart_delay = _FIRST_RESTART_DELAY_SECONDS
            except CrosscamError as error:
                self._problems[index] = str(error)
                if not stop.is_set():
                    log.warning("%s; restarting it", error)
                stop.wait(restart_delay)
                restart_delay = min(2 * restart_delay, _MAX_RESTART_DELAY_SECONDS)

    def _restart_process(self, index: int) -> None:
        self._processes[index].close()
        self._processes[index] = AnalysisProcess(self._processes[index].settings)
        self._processes[index].wait_until_ready()

    def set_plan(self, plan: LivePlan) -> None:
        with self._plan_lock:
            assigned = {name: index for name, index in self._process_index_by_camera.items() if name in plan.cameras}
            camera_counts = Counter(assigned.values())
            for name in plan.cameras:
                if name not in assigned:
                    assigned[name] = min(range(len(self._processes)), key=camera_counts.__getitem__)
                    camera_counts[assigned[name]] += 1
            self._plan, self._process_index_by_camera = plan, assigned
            for index in set(range(len(self._processes))) - self._problems.keys():
                self._send_plan(index)

    def _send_plan(self, index: int) -> None:
        cameras = {
            name: camera for name, camera in self._plan.cameras.items() if self._process_index_by_camera[name] == index
        }
        self._processes[index].send(dataclasses.replace(self._plan, cameras=cameras))

    def get_status(self) -> AnalysisStatus:
        statuses = [process.status for process in self._processes]
        cameras = {name: health for status in statuses for name, health in status.cameras.items()}
        if self._process_index_by_camera:  # a process may not yet have reported the latest plan
            cameras = {name: cameras.get(name, CameraHealth()) for name in self._process_index_by_camera}
        for name, index in self._process_index_by_camera.items():
            if problem := self._problems.get(index):
                cameras[name] = dataclasses.replace(cameras[name], state="reconnecting", problem=problem)
        stages: dict[str, tuple[float, int]] = {}
        for stage, (seconds, item_count) in (item for status in statuses for item in status.stages.items()):
            seconds_before, count_before = stages.get(stage, (0.0, 0))
            stages[stage] = seconds_before + seconds, count_before + item_count
        return AnalysisStatus(
            dict(sorted(cameras.items())),
            sum(status.footage_seconds for status in statuses),
            sum(status.cpu_seconds for status in statuses),
            stages,
            outage=problems[0] if len(problems := dict(self._problems)) == len(statuses) else None,
        )
