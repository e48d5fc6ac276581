"""Synthetic identities: real groups of crops whose clothes are recoloured, or whose legs are another identity's."""

import math

import torch
from torch import Tensor

from crosscam.networks.layers import Standardise
from crosscam.networks.pose import PoseNetwork
from crosscam.networks.spec import JOINTS
from crosscam.training.augment import compute_luma, compute_pixel_centres
from crosscam.training.data import CROP_HEIGHT, CROP_WIDTH
from crosscam.training.distributions import BatchRandom
from crosscam.training.sampler import GROUP_SIZE, repeat_per_crop

# Each garment is a union of capsules: (first joint, second joint, radius in pixels).
_UPPER_CAPSULES = (
    ("right_shoulder", "right_hip", 8), ("left_shoulder", "left_hip", 8),
    ("right_shoulder", "left_hip", 8), ("left_shoulder", "right_hip", 8),
    ("right_shoulder", "right_elbow", 5), ("right_elbow", "right_wrist", 3),
    ("left_shoulder", "left_elbow", 5), ("left_elbow", "left_wrist", 3),
)  # fmt: skip
_LOWER_CAPSULES = (
    ("right_hip", "right_knee", 7), ("right_knee", "right_ankle", 5),
    ("left_hip", "left_knee", 7), ("left_knee", "left_ankle", 5),
)  # fmt: skip
_JOINT_MAP_STRIDE = 4


class IdentitySynthesiser:
    """Takes RGB in [0, 1], N × 3 × 128 × 64, in groups. Nothing here synchronises with the host."""

    def __init__(self, pose: PoseNetwork, device: torch.device) -> None:
        self._pose = torch.nn.Sequential(Standardise(), pose).to(device).eval()

    @torch.no_grad()
    def synthesise_identities(self, images: Tensor, donors: Tensor, probability: float) -> tuple[Tensor, Tensor]:
        """Change each group with `probability`, all of its crops alike. `donors` supply the swapped legs.

        Returns the images, and for each group whether it was chosen.
        """
        random = BatchRandom(len(images) // GROUP_SIZE, images.device)
        is_chosen, style = random.sample_mask(probability), random.sample_uniform(0, 1)
        is_dark, is_grey = style < 0.3, style > 0.95
        leg_mask = torch.sigmoid((compute_pixel_centres(images)[0] - 0.52) * 45)
        images = images.lerp(donors, leg_mask * repeat_per_crop(is_chosen & random.sample_mask(0.4)))
        for garment_mask in estimate_garment_masks(images, self._pose(images)):
            recoloured = _recolour_groups(images, is_dark, random)
            is_recoloured = repeat_per_crop(is_chosen & (is_dark | random.sample_mask(0.7)))
            images = images.lerp(recoloured, garment_mask * is_recoloured)
        return torch.where(repeat_per_crop(is_chosen & is_grey), compute_luma(images), images), is_chosen.flatten()


def estimate_garment_masks(images: Tensor, joint_maps: Tensor) -> tuple[Tensor, Tensor]:
    """Return soft masks, N × 1 × H × W, of the upper and the lower garment.

    A mask covers the capsules around its limbs, and extends over nearby pixels of a similar colour.
    """
    peaks, map_width = joint_maps.flatten(2).argmax(2)[:, :, None, None, None], joint_maps.shape[3]
    joint_y, joint_x = (
        dict(zip(JOINTS, (_JOINT_MAP_STRIDE * (cells + 0.5)).unbind(1), strict=True))
        for cells in (peaks // map_width, peaks % map_width)
    )
    y, x = compute_pixel_centres(images)
    y, x = y * CROP_HEIGHT, x * CROP_WIDTH

    def compute_capsule_distance(start: str, end: str, radius: int) -> Tensor:
        limb_y, limb_x = joint_y[end] - joint_y[start], joint_x[end] - joint_x[start]
        offset_y, offset_x = y - joint_y[start], x - joint_x[start]
        projection = ((offset_y * limb_y + offset_x * limb_x) / (limb_y**2 + limb_x**2 + 1)).clamp(0, 1)
        return torch.hypot(offset_y - projection * limb_y, offset_x - projection * limb_x) - radius

    masks = []
    for capsules in (_UPPER_CAPSULES, _LOWER_CAPSULES):
        distance = torch.stack([compute_capsule_distance(*capsule) for capsule in capsules]).amin(0)
        core = torch.sigmoid(-distance - 2)
        mean_colour = (images * core).sum((2, 3), keepdim=True) / core.sum((2, 3), keepdim=True)
        similarity = (-(images - mean_colour).square().sum(1, keepdim=True) / 0.06).exp()
        masks.append(torch.maximum(core, torch.sigmoid(6 - distance) * similarity))
    below_hips = torch.sigmoid((y - (joint_y["right_hip"] + joint_y["left_hip"]) / 2) / 2)
    return masks[0] * (1 - below_hips), masks[1] * below_hips


def _recolour_groups(images: Tensor, is_dark: Tensor, random: BatchRandom) -> Tensor:
    """Rotate the hue and change the saturation, brightness and tint, with one set of values for each group."""
    angle = repeat_per_crop(random.sample_uniform(-math.pi, math.pi))
    grey = images.mean(1, keepdim=True)
    chroma = (images - grey) * angle.cos() + (images.roll(1, 1) - images.roll(-1, 1)) * angle.sin() / math.sqrt(3)
    saturation = torch.where(is_dark, random.sample_uniform(0.1, 0.7), random.sample_uniform(0.3, 1.3))
    gain = torch.where(is_dark, random.sample_uniform(0.2, 0.6), random.sample_uniform(0.6, 1.25))
    tint = (0.25 * random.sample_normal(3) * random.sample_mask(0.4)).exp()
    offset = random.sample_uniform(0, 0.3, 3) * (random.sample_mask(0.2) & ~is_dark)
    recoloured = (grey + chroma * repeat_per_crop(saturation)) * repeat_per_crop(gain * tint)
    return (recoloured + repeat_per_crop(offset)).clamp(0, 1)
