import numpy as np
import pytest
import torch

from crosscam.common.arrays import l2_normalise
from crosscam.config.site import EmbedderSettings
from crosscam.embedding.embedder import Embedder, load_embedder
from crosscam.embedding.observation_builder import load_patch_model
from crosscam.embedding.onnx_model import IMAGENET_STANDARDISATION
from crosscam.errors import CrosscamError
from crosscam.inference.device import choose_device
from crosscam.inference.onnx import OnnxRuntimeRunner
from crosscam.inference.resize import fit_image
from crosscam.networks.spec import SHIPPED_WEIGHTS
from crosscam.networks.weights import load_network
from crosscam_workers.offline.demo.figures import load_sprites
from devices import create_torch_device, needs_cuda, parametrize_torch_devices

CPU = choose_device("cpu")


@pytest.fixture(scope="module")
def crops():
    people = [(255 * sprite[..., :3]).astype(np.uint8) for sprite in load_sprites()]
    return [fit_image(person, (120 + 9 * index, 45 + index)) for index, person in enumerate(people)]


@pytest.fixture(scope="module")
def reference_embeddings(crops):
    network = load_network(SHIPPED_WEIGHTS)
    pixels = np.stack([fit_image(crop, (network.spec.height, network.spec.width)) for crop in crops])
    with torch.no_grad():
        return l2_normalise(network(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255).embedding.numpy())


@pytest.mark.parametrize(("quantise", "precision", "min_similarity"), [(False, "FP32", 0.9999), (True, "INT8", 0.97)])
def test_exported_network_matches_torch(crops, reference_embeddings, quantise, precision, min_similarity):
    embedder = load_embedder(EmbedderSettings(quantise=quantise), CPU)
    assert embedder.runner.precision == precision
    assert (embedder.embed_crops(crops).vectors * reference_embeddings).sum(1).min() > min_similarity


@parametrize_torch_devices
def test_torch_runner_matches_reference_embeddings(crops, reference_embeddings, device_kind):
    embedder = load_embedder(EmbedderSettings(), create_torch_device(device_kind))
    for crop_count in (4, 3, 4):  # the same graph is replayed with other contents
        assert (embedder.embed_crops(crops[-crop_count:]).vectors * reference_embeddings[-crop_count:]).sum(
            1
        ).min() > 0.999


def test_embedding_is_independent_of_batch(crops):
    embedder = load_embedder(EmbedderSettings(), CPU)
    assert (embedder.embed_crops(crops).vectors[2] == embedder.embed_crops(crops[2:3]).vectors[0]).all()


def test_shipped_patch_model_matches_shipped_weights():
    assert load_patch_model(EmbedderSettings(), load_embedder(EmbedderSettings(), CPU))
    assert SHIPPED_WEIGHTS.stat().st_size <= 20e6


@pytest.mark.parametrize("provider", ["CPUExecutionProvider", pytest.param("CUDAExecutionProvider", marks=needs_cuda)])
def test_onnx_embeddings_match_in_openvino_and_onnx_runtime(shared_directory, crops, provider):
    path = shared_directory / "models" / "osnet_x0_25_msmt17.onnx"
    embedder = load_embedder(EmbedderSettings(model=path), CPU)
    runtime_embedder = Embedder(
        OnnxRuntimeRunner(path, provider, standardisation=IMAGENET_STANDARDISATION), embedder.size, embedder.tag
    )
    assert embedder.size == (256, 128)
    assert (embedder.embed_crops(crops).vectors * runtime_embedder.embed_crops(crops).vectors).sum(1).min() > 0.999
    assert load_patch_model(EmbedderSettings(), embedder) is None


@pytest.mark.parametrize(("name", "cause"), [("a.onnx", "not a readable ONNX"), ("a.safetensors", "not an embedder")])
def test_corrupt_model_is_rejected(tmp_path, name, cause):
    (tmp_path / name).write_text("not a model")
    with pytest.raises(CrosscamError, match=cause):
        load_embedder(EmbedderSettings(model=tmp_path / name), CPU)
