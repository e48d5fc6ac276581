import pytest
import torch

from crosscam.errors import CrosscamError
from crosscam.inference.tensors import explain_out_of_memory


def test_only_out_of_memory_errors_are_replaced():
    gpu = torch.device("cuda:1")
    with pytest.raises(CrosscamError, match="GPU 1 ran out of memory while x"), explain_out_of_memory(gpu, "x"):
        raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")
    with pytest.raises(RuntimeError, match="illegal"), explain_out_of_memory(gpu, "x"):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
