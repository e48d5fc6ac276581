"""Selection of the runner for a model and a device. Each backend is imported only when it is used."""

from pathlib import Path

from crosscam.inference.device import Device
from crosscam.inference.runner import Model, Runner


def load_runner(model: Model, device: Device, *, quantise: bool, calibration: Path | None) -> Runner:
    if device.uses_torch:
        from crosscam.inference.cuda import TorchRunner

        return TorchRunner.from_model(model, device.torch_name)
    from crosscam.inference.cpu import CpuRunner
    from crosscam.inference.quantise import find_ranges

    ranges = find_ranges(model.tag, calibration) if quantise else None
    return CpuRunner.from_model(model, device.core_count, ranges, device.cores_per_image)
