"""Embedding and cross-camera association, on a background thread that overlaps with detection."""

import dataclasses
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import ParamSpec, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from crosscam.common.process_state import share_between_threads
from crosscam.config.site import Site
from crosscam.embedding.crop_sampler import Crop
from crosscam.embedding.embedder import load_embedder
from crosscam.embedding.observation_builder import build_observations, load_patch_model
from crosscam.inference.device import Device
from crosscam.linking.camera_calibration import CameraCalibration
from crosscam.linking.matcher import Matcher, MatcherModels
from crosscam.linking.scheduler import ReclusteringScheduler
from crosscam.messages.codec import decode, encode_message
from crosscam.messages.types import Event, Observation
from crosscam.tracking.tracker import TrackedBox
from crosscam.tracking.trajectory_batches import TrajectoryBatcher

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_get_thread_pools = cache(ThreadpoolController)  # finding the libraries takes milliseconds


@share_between_threads
def _limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. Its idle threads would otherwise spin and compete with inference."""
    return _get_thread_pools().select(user_api="blas").limit(limits=1)


@dataclasses.dataclass(frozen=True)
class AssociationInput:
    crops: Sequence[Crop]
    tracks: Sequence[int]
    """The tracks whose identities are requested."""
    boxes: Sequence[TrackedBox] = ()


class _InlineExecutor(Executor):
    def submit(
        self, function: Callable[_Parameters, _Result], /, *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> Future[_Result]:
        future: Future[_Result] = Future()
        future.set_result(function(*args, **kwargs))
        return future


class IdentityAssociator:
    """Processes frames in submission order, so the same calls give the same identities."""

    def __init__(self, site: Site, device: Device, keeps_events: bool) -> None:
        self._embedder = embedder = load_embedder(site.embedder, device, site.calibration)
        embedder.embed_crops([np.zeros((*embedder.size, 3), np.uint8)])  # compiles the network
        self._patch_model = load_patch_model(site.embedder, embedder, site.calibration)
        calibration = CameraCalibration.load(site.calibration, embedder.tag) if site.calibration else None
        self._matcher = Matcher(site, MatcherModels.from_site(site, self._patch_model), calibration)
        self._batcher = TrajectoryBatcher()
        self._scheduler = ReclusteringScheduler(self._matcher, _InlineExecutor(), replay=True)
        self._executor = ThreadPoolExecutor(1, "association")
        self._keeps_events = keeps_events
        self._events: list[Event] = []

    def submit(self, camera: str, time: float, get_input: Callable[[], AssociationInput]) -> Future[dict[int, int]]:
        """Queue one frame. The future maps each requested track that is in the gallery to its identity.

        `get_input` is called on the background thread, and may block until the frame has been tracked.
        """
        return self._executor.submit(self._associate_crops, camera, time, get_input)

    def finish(self) -> list[Event]:
        """Run the last re-ranking, and return all events."""
        self._executor.shutdown()
        if not self._keeps_events:
            return []
        with _limit_blas_threads():
            return self._events + self._scheduler.finish()

    def _associate_crops(self, camera: str, time: float, get_input: Callable[[], AssociationInput]) -> dict[int, int]:
        association_input = get_input()
        crops, tracks = association_input.crops, association_input.tracks
        with _limit_blas_threads():
            events = self._scheduler.advance_time(time)
            if crops:
                for observation in build_observations(crops, self._embedder, self._patch_model, encodes_images=False):
                    events += self._scheduler.add_message(_round_vectors(observation))
            for batch in self._batcher.add_frame(camera, time, association_input.boxes):
                events += self._scheduler.add_message(batch)
        if self._keeps_events:
            self._events += events
        gallery = self._matcher.gallery
        gallery.take_changes()  # nothing stores them, and they would keep expired tracklets in memory
        return {
            track: tracklet.identity for track in tracks if (tracklet := gallery.get_latest_tracklet(camera, track))
        }


def _round_vectors(observation: Observation) -> Observation:
    """Round the vectors as the wire format does, so that the matcher decides as in `crosscam run`."""
    return decode(encode_message(observation), Observation)
