import numpy as np
import pytest
import torch

from crosscam.networks.spec import JOINTS
from crosscam.training.augment import augment_crops
from crosscam.training.initialise import load_pose_network
from crosscam.training.objectives.pose import render_joint_maps
from crosscam.training.recipe import Recipe
from crosscam.training.synthesis import IdentitySynthesiser, estimate_garment_masks


@pytest.fixture(scope="module")
def synthesiser():
    return IdentitySynthesiser(load_pose_network(Recipe(stages=[{"steps": 1}])), torch.device("cpu"))


def test_augmentation_grows_with_strength_and_stays_in_range(training_set):
    images = training_set.crops / 255
    results = [augment_crops(images, strength)[0] for strength in (0, 0.5, 1.5)]
    changes = [float((result - images).mean((2, 3)).abs().mean()) for result in results]
    assert changes[0] < 0.002 and 0.015 < changes[1] < changes[2] / 1.5
    assert results[2].min() >= 0 and results[2].max() <= 1


def test_joint_maps_follow_augmented_image():
    images = torch.zeros(32, 3, 128, 64)
    images[:, :, 36:44, 20:28] = 1
    joints = torch.zeros(32, 1, 14, 3)
    joints[:, 0, JOINTS.index("head")] = torch.tensor([24 / 64, 40 / 128, 1])
    augmented, transforms = augment_crops(images, 1)
    peaks = render_joint_maps(joints, transforms, 128, 64)[:, 0].flatten(1).argmax(1)
    brightness_at_peak = augmented.mean(1).flatten(1).gather(1, peaks[:, None])
    assert (brightness_at_peak > 0.5).sum() >= 28  # an occluder may cover the marker
    assert 8 < (transforms[:, 0, 0] < 0).sum() < 24


def test_mirrored_crop_swaps_left_and_right_joints():
    joints = torch.zeros(1, 1, 14, 3)
    joints[0, 0, JOINTS.index("left_wrist")] = torch.tensor([0.78, 0.52, 1])
    maps = render_joint_maps(joints, torch.tensor([[[-1.0, 0, 0], [0, 1, 0]]]), 32, 16)[0]
    assert np.unravel_index(int(maps.argmax()), maps.shape) == (JOINTS.index("right_wrist"), 16, 3)


def test_garment_masks_cover_torso_and_legs_but_not_background():
    joint_rows = {"head": 2, "neck": 5, "shoulder": 7, "elbow": 11, "wrist": 15, "hip": 16, "knee": 22, "ankle": 29}
    joint_maps = torch.zeros(1, 14, 32, 16)
    for index, name in enumerate(JOINTS):
        joint_maps[0, index, joint_rows[name.rpartition("_")[2]], 9 if "left" in name else 6] = 1
    upper, lower = (mask[0, 0] for mask in estimate_garment_masks(torch.full((1, 3, 128, 64), 0.5), joint_maps))
    torso, knee, background = (45, 32), (90, 26), (45, 1)
    assert [round(float(upper[point])) for point in (torso, knee, background)] == [1, 0, 0]
    assert [round(float(lower[point])) for point in (torso, knee, background)] == [0, 1, 0]


def test_synthesis_changes_only_chosen_groups_and_all_their_crops_alike(training_set, synthesiser):
    images = (training_set.crops[::2] / 255).repeat_interleave(4, 0)
    result, is_chosen = synthesiser.synthesise_identities(images, images.roll(8, 0), 0.5)
    groups, changes = result.unflatten(0, (-1, 4)), (result - images).abs().reshape(12, -1).mean(1)
    assert 2 < is_chosen.sum() < 10
    assert changes[~is_chosen].max() == 0 and changes[is_chosen].median() > 0.02
    assert torch.allclose(groups, groups[:, :1], atol=1e-5)
