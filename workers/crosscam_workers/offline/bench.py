"""Measuring how many cameras one machine can decode and analyse."""

import itertools
import time
from dataclasses import dataclass

from crosscam.config.site import Site
from crosscam.errors import CrosscamError
from crosscam.inference.device import Device
from crosscam.messages.codec import encode_message
from crosscam.video.cameras import open_cameras
from crosscam_workers.ingest.analysis.startup import count_saturating_cameras, start_analyser
from crosscam_workers.ingest.analysis.types import FrameResult
from crosscam_workers.offline.offline_ingest import analyse_first_seconds


@dataclass(frozen=True)
class BenchmarkResult:
    seconds: float
    cpu_seconds: float
    footage_seconds: float
    cameras: float
    """The number of cameras that can be analysed in real time."""
    estimated: bool
    """Whether `cameras` is estimated from CPU time, as it must be with a live camera, whose frame rate is fixed."""
    stages: dict[str, float]
    """Seconds per stage, summed over threads, including time spent waiting for a core."""

    def to_dict(self) -> dict[str, object]:
        return {
            "seconds": self.seconds,
            "cpu_seconds": self.cpu_seconds,
            "footage_seconds": self.footage_seconds,
            "cameras": self.cameras,
            "estimated": self.estimated,
            "stages": self.stages,
        }


def replicate_cameras(site: Site, device: Device) -> Site:
    """Return `site` with enough copies of its recordings to saturate `device`: one camera uses only one core."""
    if any(camera.source.is_live for camera in site.cameras):
        return site
    copy_count = -(-count_saturating_cameras(device) // len(site.cameras))
    cameras = [
        camera.model_copy(update={"name": str(index), "start": None})
        for index, camera in enumerate(itertools.chain(*[site.cameras] * copy_count))
    ]
    return site.model_copy(update={"cameras": cameras})


def measure_throughput(site: Site, device: Device, seconds: float) -> BenchmarkResult:
    """Time the first `seconds` of each camera, from decoding to the encoded observation."""

    def encode_observations(results: list[FrameResult]) -> None:
        for observation in (observation for result in results for observation in result.observations):
            encode_message(observation)

    readers = open_cameras(site.cameras, time.time)
    is_live = any(reader.is_live for reader in readers)
    with start_analyser(site, device, len(readers), filter(None, (reader.size for reader in readers))) as analyser:
        start_time = time.perf_counter()
        status = analyse_first_seconds(analyser, site, readers, seconds, encode_observations)
        elapsed_seconds = time.perf_counter() - start_time
    for name, health in status.cameras.items():
        if not health.frames:
            raise CrosscamError(f"{name} gave no frames: {health.problem or 'the connection timed out'}")
    return BenchmarkResult(
        seconds=round(elapsed_seconds, 3),
        cpu_seconds=round(status.cpu_seconds, 3),
        footage_seconds=round(status.footage_seconds, 3),
        cameras=round(
            status.footage_seconds / (status.cpu_seconds / device.core_count if is_live else elapsed_seconds), 1
        ),
        estimated=is_live,
        stages={stage: round(stage_seconds, 3) for stage, (stage_seconds, _) in status.stages.items()},
    )
