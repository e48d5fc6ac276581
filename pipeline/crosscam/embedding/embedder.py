"""Loading and running the network that embeds person crops."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import softmax

from crosscam.common.arrays import DeviceArray, Floats, Pixels, l2_normalise
from crosscam.config.site import EmbedderSettings
from crosscam.inference.device import Device
from crosscam.inference.loader import load_runner
from crosscam.inference.model_files import compute_fingerprint, require_model
from crosscam.inference.runner import Model, Runner, Size
from crosscam.networks.spec import SHIPPED_WEIGHTS, VIEWS, read_spec


@dataclass(frozen=True)
class Embeddings:
    vectors: Floats
    """N × D, each of unit length."""
    views: Floats
    """N × 3: the probabilities of the front, side and back views. Uniform if the model does not predict them."""
    feature_maps: DeviceArray | None
    """N × C × rows × columns, on the embedder's device, or None for an ONNX model."""


@dataclass(frozen=True)
class Embedder:
    runner: Runner
    size: Size
    tag: str
    """Identifies the weights. Embeddings with different tags are not comparable."""

    @property
    def has_feature_maps(self) -> bool:
        return self.tag.startswith("pse")

    def embed_crops(self, crops: Sequence[Pixels]) -> Embeddings:
        """Embed one or more RGB crops of any sizes."""
        vectors, *other_outputs = self.runner(crops, self.size)
        vectors = l2_normalise(vectors.reshape(len(crops), -1))
        if not self.has_feature_maps:
            return Embeddings(vectors, np.full((len(crops), len(VIEWS)), 1 / len(VIEWS), np.float32), None)
        return Embeddings(vectors, softmax(other_outputs[0], axis=1), other_outputs[1])


def resolve_embedder_path(settings: EmbedderSettings) -> Path:
    return require_model(settings.model or SHIPPED_WEIGHTS)


def compute_embedder_tag(path: Path) -> str:
    return f"{'onnx' if path.suffix.lower() == '.onnx' else 'pse'}-{compute_fingerprint(path)}"


def create_pse_model(path: Path) -> Model:
    spec = read_spec(path)
    builder = "crosscam.networks.weights:load_for_inference"
    return Model(builder, path, compute_embedder_tag(path), (spec.height, spec.width), gpu_batch_size=32)


def load_embedder(settings: EmbedderSettings, device: Device, calibration: Path | None = None) -> Embedder:
    path = resolve_embedder_path(settings)
    if path.suffix.lower() == ".onnx":
        from crosscam.embedding.onnx_model import load_onnx_embedder
        from crosscam.inference.quantise import find_ranges

        tag = compute_embedder_tag(path)
        return Embedder(
            *load_onnx_embedder(path, device, find_ranges(tag, calibration) if settings.quantise else None), tag
        )
    model = create_pse_model(path)
    return Embedder(
        load_runner(model, device, quantise=settings.quantise, calibration=calibration), model.example_size, model.tag
    )
