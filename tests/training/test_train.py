import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional

from crosscam.errors import CrosscamError
from crosscam.networks.spec import SHIPPED_WEIGHTS
from crosscam.training.checkpoint import Checkpoint
from crosscam.training.forward import run_network_in_batches
from crosscam.training.initialise import create_initial_network
from crosscam.training.loop import run_stages
from crosscam.training.objectives.distillation import DistillationObjective
from crosscam.training.pool import Pool
from crosscam.training.recipe import Recipe
from crosscam.training.train import train_embedder, train_pose
from evaluation import synthetic_datasets

SMALL_RECIPE = {"start_from": "random", "batch_size": 8, "network": {"height": 64, "width": 32}}


def ignore_progress(progress):
    pass


def record_losses(recipe, training_set, output_directory):
    reports = []
    train_embedder(recipe, training_set, output_directory, reports.append)
    return [report.loss for report in reports if report.loss is not None]


@pytest.mark.parametrize("optimiser", ["adamw", "orthogonal"])
def test_training_lowers_loss(training_set, tmp_path, optimiser):
    merged = dataclasses.replace(
        training_set, identities=training_set.identities // 2
    )  # colour alone no longer separates them
    recipe = Recipe(**SMALL_RECIPE | {"batch_size": 16}, optimiser=optimiser, stages=[{"steps": 12, "augmentation": 0}])
    losses = record_losses(recipe, merged, tmp_path)
    assert np.mean(losses[-3:]) < 0.3 * np.mean(losses[:3])


def test_student_learns_pairwise_similarities_of_targets(training_set, tmp_path):
    """The targets pair people of unrelated colours, which no untrained network does."""
    device, clusters = torch.device("cpu"), training_set.identities % 3
    targets = functional.pad(functional.normalize(torch.eye(3) - 1 / 3), (0, 509))[clusters]
    pool = Pool(*(column.unflatten(0, (6, 4)) for column in (training_set.crops, targets, training_set.views)))
    recipe = Recipe(**SMALL_RECIPE | {"batch_size": 24}, stages=[{"steps": 15, "augmentation": 0}])
    network = create_initial_network(recipe)

    def measure_correlation():
        embeddings = run_network_in_batches(network, training_set.crops)[0]
        pairs = np.nonzero(training_set.identities.numpy()[:, None] != training_set.identities.numpy())
        return np.corrcoef((embeddings @ embeddings.T)[pairs], (targets @ targets.T)[pairs])[0, 1]

    assert measure_correlation() < 0.5
    objective = DistillationObjective(network, recipe, device, lambda: pool)
    run_stages(objective, recipe, device, Checkpoint(tmp_path / "checkpoint", recipe, training_set), ignore_progress)
    assert measure_correlation() > 0.9


@pytest.mark.parametrize("interrupted_task", ["teacher", "student"])
def test_resumed_run_ends_with_same_weights(training_set, tmp_path, interrupted_task):
    stages = [{"steps": 1, "train": ["view"]}, {"steps": 1}, {"steps": 2}]
    teacher = Recipe(**SMALL_RECIPE, synthetic_fraction=0.5, stages=stages)
    recipe = Recipe(**SMALL_RECIPE, optimiser="orthogonal", teacher=teacher, stages=stages)

    def interrupt_run(progress):
        if Path(progress.task).name == interrupted_task and progress.completed == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_embedder(recipe, training_set, tmp_path / "student", interrupt_run)
    reports = []
    resumed = train_embedder(recipe, training_set, tmp_path / "student", reports.append)
    steps = [report.completed for report in reports if report.loss is not None]
    assert steps == {"teacher": [3, 4, 1, 2, 3, 4], "student": [3, 4]}[interrupted_task]
    assert (
        resumed.read_bytes()
        == train_embedder(recipe, training_set, tmp_path / "uninterrupted", ignore_progress).read_bytes()
    )
    reports.clear()
    train_embedder(recipe, training_set, tmp_path / "student", reports.append)
    assert reports == []  # a complete run builds no pool


def test_unsuitable_checkpoint_names_cause(training_set, tmp_path):
    recipe = Recipe(**SMALL_RECIPE, stages=[{"steps": 1, "train": ["head"]}])
    train_embedder(recipe, training_set, tmp_path, ignore_progress)
    with pytest.raises(CrosscamError, match="differs in seed"):
        train_embedder(recipe.model_copy(update={"seed": 1}), training_set, tmp_path, ignore_progress)
    with pytest.raises(CrosscamError, match="differs in crop count, identity count"):
        train_embedder(recipe, training_set.split_held_out(1)[0], tmp_path, ignore_progress)
    torch.save({"done": 1, "recipe": "{}", "states": []}, tmp_path / "pse.checkpoint")
    with pytest.raises(CrosscamError, match="another version"):
        train_embedder(recipe, training_set, tmp_path, ignore_progress)
    (tmp_path / "pse.checkpoint").write_bytes(b"PK truncated")
    with pytest.raises(CrosscamError, match="not a readable checkpoint"):
        train_embedder(recipe, training_set, tmp_path, ignore_progress)


def test_stage_changes_only_its_parts(training_set, tmp_path):
    recipes = {steps: Recipe(**SMALL_RECIPE, stages=[{"steps": steps, "train": ["input", "head"]}]) for steps in (1, 3)}
    first, second = (
        load_file(train_embedder(recipe, training_set, tmp_path / str(steps), ignore_progress))
        for steps, recipe in recipes.items()
    )
    assert {name.split(".")[0] for name in first if not first[name].equal(second[name])} == {"input", "head"}


def test_unlabelled_crops_train_student_but_not_teacher(training_set, tmp_path):
    unlabelled = dataclasses.replace(training_set, is_labelled=torch.zeros_like(training_set.is_labelled))
    with pytest.raises(CrosscamError, match="two or more labelled people, found 0"):
        record_losses(Recipe(**SMALL_RECIPE, stages=[{"steps": 1}]), unlabelled, tmp_path)
    recipe = Recipe(**SMALL_RECIPE, teachers={"shipped": SHIPPED_WEIGHTS}, stages=[{"steps": 1}])
    assert record_losses(recipe, unlabelled, tmp_path)[0] > 1


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"teachers": {"first": {"stages": [{"steps": 1}]}, "second": "absent"}}, "absent does not exist"),
        ({"pose_from": "absent"}, "pose_from: absent does not exist"),
        ({"pose_from": __file__}, "holds no pose network"),
    ],
)
def test_unusable_file_is_reported_before_any_training(training_set, tmp_path, settings, expected_message):
    with pytest.raises(CrosscamError, match=expected_message):
        train_embedder(
            Recipe(**SMALL_RECIPE, **settings, stages=[{"steps": 1}]), training_set, tmp_path, ignore_progress
        )
    assert not any(tmp_path.iterdir())


def test_bfloat16_gives_nearly_same_loss(training_set, tmp_path):
    float32_loss, bfloat16_loss = (
        record_losses(
            Recipe(**SMALL_RECIPE, cpu_bfloat16=use_bfloat16, stages=[{"steps": 1}]),
            training_set,
            tmp_path / str(use_bfloat16),
        )[0]
        for use_bfloat16 in (False, True)
    )
    assert bfloat16_loss != float32_loss and bfloat16_loss == pytest.approx(float32_loss, rel=0.1)


def test_embedder_loads_trained_pose_network(training_set, tmp_path):
    reports, joints = [], torch.tensor([0.5, 0.5, 1]).expand(len(training_set.crops), 1, 14, 3)
    recipe = Recipe(**SMALL_RECIPE, stages=[{"steps": 20, "learning_rate": 1e-2}])
    pose_path = train_pose(recipe, training_set, joints, tmp_path, reports.append)
    recipe = Recipe(**SMALL_RECIPE, pose_from=pose_path, stages=[{"steps": 1}])
    embedder = load_file(train_embedder(recipe, training_set, tmp_path, ignore_progress))
    assert reports[-1].loss < reports[0].loss / 2
    assert all(embedder[name].equal(value) for name, value in load_file(pose_path).items())
    assert not embedder["pose.head.1.bias"].equal(load_file(SHIPPED_WEIGHTS)["pose.head.1.bias"])


def test_command_trains_on_person_directories_and_scores_held_out(run_crosscam, people_directory, tmp_path):
    recipe_path = tmp_path / "recipe.yaml"
    recipe_path.write_text("{start_from: shipped, batch_size: 8, held_out: 3, stages: [{steps: 2}]}")
    result = run_crosscam("train", "pse", people_directory, "--recipe", recipe_path, "--out", tmp_path, "--json")
    report = json.loads(result.stdout)
    assert Path(report["weights"]).exists()
    assert report["rank1"] > 70
    assert "Step 2 of 2" in result.stderr


def test_command_distils_from_several_datasets(run_crosscam, people_directory, tmp_path):
    shutil.make_archive(tmp_path / "people", "zip", people_directory)
    synthetic_datasets.write_crop(tmp_path / "unlabelled" / "xxxxx_c0_0.jpg", 1)
    settings = SMALL_RECIPE | {"stages": [{"steps": 1}]}
    recipe = settings | {"datasets": {"people.zip": 3, "unlabelled": 1}, "teachers": {"first": settings}}
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
    result = run_crosscam("train", "pse", tmp_path, "--recipe", tmp_path / "recipe.yaml", "--out", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    assert "Batch 3 of 3" in result.stderr
    assert load_file(tmp_path / "out/first/pse.safetensors").keys() == load_file(SHIPPED_WEIGHTS).keys()
    assert load_file(tmp_path / "out/pse.safetensors").keys() == load_file(SHIPPED_WEIGHTS).keys()
