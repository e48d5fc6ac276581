"""The devices on which the steps of the CUDA path are tested."""

import pytest
import torch

from crosscam.inference.device import Device, choose_device

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
parametrize_torch_devices = pytest.mark.parametrize("device_kind", ["cpu", pytest.param("cuda", marks=needs_cuda)])


def create_torch_device(kind):
    return choose_device("cuda") if kind == "cuda" else Device("cpu", 2, simulates_cuda=True)
