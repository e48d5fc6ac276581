"""The paper's patch features (section 4.2.1): Lab and HSV histograms, and SIFT on each Lab channel.

The paper does not specify their normalisation. Here both are square roots of softly binned counts, with two added
steps: exposure is normalised before the conversion to HSV, and each patch's counts are blended with its row's mean.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.sparse import csr_array, kron

from crosscam.common.arrays import Floats, Integers, Pixels

PAPER_CROP_SIZE = (128, 48)
"""Height and width. The paper has 160 × 60 for CUHK01."""
_ROW_COUNT, _COLUMN_COUNT = 20, 3
_BIN_COUNT = 30
_CELL_COUNT, _ORIENTATION_COUNT = 4, 8
_ROW_MEAN_WEIGHT = 0.5
_CHROMA_RANGE = 48  # clothes are rarely further from grey along a and b, so the bins cover only this range
_TYPICAL_SIFT_NORM = 44.0
_SIFT_WEIGHT = 6.0  # balances texture against colour for a patch of typical contrast


def compute_colour_sift_maps(crops: Sequence[Pixels], size: tuple[int, int] = PAPER_CROP_SIZE) -> Floats:
    """Return N × 564 × 20 × 3 features for RGB `crops`, after resizing them to `size` (height, width).

    A patch is width / 4 pixels high and width / 2 pixels wide.
    """
    height, width = size
    vertical, horizontal = _AxisWeights(height, _ROW_COUNT, width // 4), _AxisWeights(width, _COLUMN_COUNT, width // 2)
    patch_means = kron(csr_array(vertical.means), csr_array(horizontal.means), format="csr")
    bin_weights = _compute_bin_weights()
    maps = []
    for crop in crops:
        rgb = np.asarray(cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
        histograms = patch_means @ bin_weights.take(_compute_channel_indices(rgb), axis=0).reshape(height * width, -1)
        colour = _compute_blended_roots(histograms.T.reshape(-1, _ROW_COUNT, _COLUMN_COUNT))
        maps.append(np.concatenate([colour, _compute_sift(rgb, vertical.cells, horizontal.cells)]))
    return np.stack(maps)


def _compute_blended_roots(counts: Floats) -> Floats:
    """Return square roots of `counts` blended with their row's mean.

    Not in the paper: when a person turns, the content of a patch moves along its row.
    """
    return np.sqrt((1 - _ROW_MEAN_WEIGHT) * counts + _ROW_MEAN_WEIGHT * counts.mean(-1, keepdims=True))


def _normalise_exposure(rgb: Pixels) -> Pixels:
    """Centre the log intensities on mid grey, and move their contrast half way to a fixed value. Not in the paper."""
    log_intensities = np.log(rgb.astype(np.float32) + 8)
    return np.clip(
        125 + 100 * (log_intensities - log_intensities.mean()) / (log_intensities.std() + 0.24), 0, 255
    ).astype(np.uint8)


class _AxisWeights:
    """The pixel weights of `patch_count` evenly spaced patches, and of their SIFT cells, along one axis."""

    def __init__(self, length: int, patch_count: int, patch_size: int) -> None:
        offsets = np.arange(length) + 0.5 - np.linspace(0, length - patch_size, patch_count).round()[:, None]
        self.means = ((offsets > 0) & (offsets < patch_size)).astype(np.float32) / patch_size
        cell_offsets = offsets[:, None] * _CELL_COUNT / patch_size - (np.arange(_CELL_COUNT)[:, None] + 0.5)
        self.cells = np.maximum(1 - np.abs(cell_offsets), 0).reshape(-1, length).astype(np.float32)


def _compute_channel_indices(rgb: Pixels) -> Integers:
    """Return height × width × 6 row indices into the result of `_compute_bin_weights`."""
    channels = np.dstack(
        [cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab), cv2.cvtColor(_normalise_exposure(rgb), cv2.COLOR_RGB2HSV_FULL)]
    )
    return channels.astype(int) + 256 * np.arange(6)


def _compute_bin_weights() -> Floats:
    """Return the bin weights of each byte value of L, a, b, H, S and V: a Gaussian one bin wide. Hue is circular."""
    levels = (np.arange(256) + 0.5) / 256 * _BIN_COUNT
    chroma = np.clip(((np.arange(256) - 128) / _CHROMA_RANGE + 1) * _BIN_COUNT / 2, 0.5, _BIN_COUNT - 0.5)
    bin_distances = np.abs(
        np.stack([levels, chroma, chroma, levels, levels, levels])[..., None] - (np.arange(_BIN_COUNT) + 0.5)
    )
    bin_distances[3] = np.minimum(bin_distances[3], _BIN_COUNT - bin_distances[3])
    weights = np.exp(-0.5 * bin_distances**2) * (bin_distances < 4)
    return (weights / weights.sum(-1, keepdims=True)).reshape(-1, _BIN_COUNT).astype(np.float32)


def _compute_sift(rgb: Pixels, row_cells: Floats, column_cells: Floats) -> Floats:
    """Return 384 × 20 × 3 descriptors: 4 × 4 cells of 8 orientations for each Lab channel.

    The cells cover the rectangular patch. OpenCV's SIFT has only square cells.
    """
    lab = cv2.GaussianBlur(cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab), (0, 0), 0.8)
    gradient_y, gradient_x = np.gradient(lab.transpose(2, 0, 1)[:, None], axis=(2, 3))
    centres = np.arange(_ORIENTATION_COUNT, dtype=np.float32)[:, None, None] - _ORIENTATION_COUNT // 2
    bin_distances = np.abs(np.arctan2(gradient_y, gradient_x) * (_ORIENTATION_COUNT / (2 * np.pi)) - centres)
    gradients = np.hypot(gradient_y, gradient_x) * np.maximum(
        1 - np.minimum(bin_distances, _ORIENTATION_COUNT - bin_distances), 0
    )
    cells = (row_cells @ gradients @ column_cells.T).reshape(-1, _ROW_COUNT, _CELL_COUNT, _COLUMN_COUNT, _CELL_COUNT)
    roots = _compute_blended_roots(cells.transpose(0, 2, 4, 1, 3).reshape(-1, _ROW_COUNT, _COLUMN_COUNT))
    # Partial normalisation: at unit length, the noise in a plain patch would count as much as a strong pattern.
    return _SIFT_WEIGHT * roots / (np.linalg.norm(roots, axis=0) + _TYPICAL_SIFT_NORM)
