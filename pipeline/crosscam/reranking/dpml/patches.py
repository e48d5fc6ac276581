"""Conversion of an extractor's feature maps to a grid of patch vectors."""

import numpy as np

from crosscam.common.arrays import DeviceArray, Floats, move_to_device_of
from crosscam.errors import CrosscamError

COLOUR_SIFT = "colour-sift"
"""The tag of the paper's extractor. Any other tag is an embedder's."""
_STRIPE_COUNT = 8
# For each channel count, the (size, norm) of its channel groups. The compact network's map concatenates three depths.
# The earliest gets the largest norm, because it holds the colour and texture that the embedding discards.
# Any other map is one group.
_CHANNEL_GROUPS = {832: ((64, 3.0), (256, 1.0), (512, 1.0))}


def compute_patch_grid(feature_maps: DeviceArray, extractor: str) -> DeviceArray:
    """Convert N × C × rows × columns maps to N × rows × columns × F. An embedder's map is pooled into stripes.

    The result is computed on the device of `feature_maps`, and stays there.
    """
    if np.ndim(feature_maps) != 4:
        raise CrosscamError("patches need feature maps of shape N × C × rows × columns; an ONNX embedder gives none")
    if extractor == COLOUR_SIFT:
        return np.asarray(feature_maps, np.float32).transpose(0, 2, 3, 1)
    channel_count, row_count, column_count = feature_maps.shape[1:]
    pooling = move_to_device_of(
        np.repeat(_compute_stripe_weights(row_count) / column_count, column_count, axis=1), feature_maps
    )
    stripes = pooling @ feature_maps.reshape(-1, channel_count, row_count * column_count).swapaxes(1, 2)
    stripes /= abs(stripes) ** 0.5 + 1e-12  # the signed square root
    start = 0
    for group_size, group_norm in _CHANNEL_GROUPS.get(channel_count, ((channel_count, 1.0),)):
        group = stripes[..., start : start + group_size]
        group *= group_norm / ((group * group).sum(-1)[..., None] ** 0.5 + 1e-12)
        start += group_size
    return stripes[:, :, None]


def _compute_stripe_weights(row_count: int) -> Floats:
    """Return stripes × rows: the fraction of each stripe that each row of the feature map covers."""
    edges = np.linspace(0, row_count, _STRIPE_COUNT + 1)[:, None]
    coverage = np.diff(np.clip(edges - np.arange(row_count), 0, 1), axis=0)
    return (coverage * _STRIPE_COUNT / row_count).astype(np.float32)


def compute_displacements(row_count: int, column_count: int) -> Floats:
    """Return Δ(k, l) of equation 8, K × K, in squared row steps. The paper's column step is two row steps."""
    locations = np.indices((row_count, column_count)).reshape(2, -1).T * [1, 2]
    return np.square(locations[:, None] - locations).sum(-1).astype(np.float32)
