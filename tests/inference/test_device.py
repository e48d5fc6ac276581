import pytest
import torch

from crosscam.errors import CrosscamError
from crosscam.inference import device as device_module
from crosscam.inference.device import choose_device


def test_auto_device_rejects_gpu_without_torch_kernels(monkeypatch):
    def fail_to_launch(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nmore")

    monkeypatch.setattr(device_module, "load_driver_library", lambda name: object())
    monkeypatch.setattr(device_module, "_probe_gpus", device_module._probe_gpus.__wrapped__)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail_to_launch)
    assert choose_device().kind == "cpu"
    assert "cannot run on GPU 0: CUDA error: no kernel image" in str(choose_device())
    with pytest.raises(CrosscamError, match="no kernel image"):
        choose_device("cuda")
