"""Augmentation that simulates another site: box jitter, occlusion and a different camera.

Images are RGB in [0, 1], N × 3 × H × W. Nothing here synchronises with the host, so it can run in a CUDA graph.
"""

import torch
from torch import Tensor
from torch.nn import functional

from crosscam.training.distributions import BatchRandom
from crosscam.training.sampler import GROUP_SIZE

# Downscaling factors, each with the probability of at least that factor at strength 1.
_DOWNSCALINGS = ((1.5, 0.45), (2, 0.3), (3, 0.14), (4, 0.04))


def augment_crops(images: Tensor, strength: float | Tensor) -> tuple[Tensor, Tensor]:
    """Return the augmented images and their affine transforms, N × 2 × 3.

    A transform maps an output point (x, y, 1) to its source point, both in [-1, 1].
    """
    random = BatchRandom(len(images), images.device)
    images, transforms = _jitter_box(images, strength, random)
    return _simulate_camera(_add_occluders(images, strength, random), strength, random), transforms


def compute_luma(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, 1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def compute_pixel_centres(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return y, H × 1, and x, W, as fractions of the height and the width."""
    y, x = ((torch.arange(size, device=images.device) + 0.5) / size for size in images.shape[2:])
    return y[:, None], x


def _jitter_box(images: Tensor, strength: float | Tensor, random: BatchRandom) -> tuple[Tensor, Tensor]:
    """Mirror, then shift, scale and tilt as a detector's box does, and sometimes truncate the legs."""
    zoom = (0.07 * strength * random.sample_normal()).exp()
    truncation = random.sample_uniform(0, 0.35) * random.sample_mask(0.07 * strength)
    aspect = (0.09 * strength * random.sample_normal() - 0.04).exp()
    mirror_sign = 1 - 2 * random.sample_mask(0.5).float()
    scale_x = zoom * aspect * mirror_sign
    tilt = 0.035 * strength * random.sample_normal()
    shift_x, shift_y = 0.09 * strength * random.sample_normal(), 0.05 * strength * random.sample_normal() - truncation
    rows = (scale_x, 2 * tilt, shift_x), (-tilt / 2, zoom * (1 - truncation), shift_y)
    y, x = (2 * axis - 1 for axis in compute_pixel_centres(images))
    grid = torch.stack([x_factor * x + y_factor * y + shift for x_factor, y_factor, shift in rows], -1)[:, 0]
    transforms = torch.cat([*rows[0], *rows[1]], 1).view(-1, 2, 3)
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False), transforms


def _add_occluders(images: Tensor, strength: float | Tensor, random: BatchRandom) -> Tensor:
    """Paste part of another identity at one side, and a flat rectangle anywhere."""
    y, x = compute_pixel_centres(images)
    neighbours = images.roll((GROUP_SIZE, images.shape[3] // 2), (0, 3))
    edge_distance = torch.where(random.sample_mask(0.5), x, 1 - x)
    side = (edge_distance < random.sample_uniform(0.12, 0.38)) & (y > random.sample_uniform(-0.2, 0.4))
    images = torch.where(side & random.sample_mask(0.2 * strength), neighbours, images)
    rows = (y - random.sample_uniform(0, 1)).abs() < random.sample_uniform(0.05, 0.22)
    columns = (x - random.sample_uniform(0, 1)).abs() < random.sample_uniform(0.12, 0.5)
    fill = (random.sample_uniform(0.1, 0.8) + 0.06 * random.sample_normal(3)).clamp(0, 1)
    return torch.where(rows & columns & random.sample_mask(0.3 * strength), fill, images)


def _simulate_camera(images: Tensor, strength: float | Tensor, random: BatchRandom) -> Tensor:
    """Vary exposure, white balance, gamma, haze, saturation, chroma subsampling, resolution, noise and sharpening."""
    size = height, width = images.shape[2:]
    amount = strength * random.sample_uniform(0.2, 1.3)
    images = images * (amount * (0.22 * random.sample_normal() + 0.045 * random.sample_normal(3))).exp()
    images = images.clamp(1e-3, 1) ** (0.16 * amount * random.sample_normal()).exp()
    images = images.lerp(random.sample_uniform(0.2, 0.7), 0.08 * amount * random.sample_normal().clamp(min=-0.7))
    luma = compute_luma(images)
    chroma = (images - luma) * (0.28 * amount * random.sample_normal()).exp() * ~random.sample_mask(0.025 * strength)
    coarse_chroma = functional.interpolate(functional.avg_pool2d(chroma, 4), size, mode="bilinear")
    images = full_resolution = luma + torch.where(random.sample_mask(0.3 * strength), coarse_chroma, chroma)
    quantile = random.sample_uniform(0, 1)
    for factor, probability in _DOWNSCALINGS:
        small_size = round(height / factor), round(width / factor)
        small = functional.interpolate(full_resolution, small_size, mode="bilinear")
        small = small + 0.015 * amount * torch.randn_like(small[:, :1])
        restored = functional.interpolate(small, size, mode="bilinear")
        images = torch.where(quantile < probability * strength, restored, images)
    detail = images - functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    return (images + detail * random.sample_uniform(0, 2) * random.sample_mask(0.2 * strength)).clamp(0, 1)
