from pathlib import Path

import pytest

from crosscam.config.yaml_file import read_settings
from crosscam.errors import CrosscamError
from crosscam.training.recipe import Recipe

RECIPE_DIRECTORY = Path(__file__).parents[2] / "configs" / "train"
STAGES = "stages: [{steps: 1}]"


@pytest.mark.parametrize("path", sorted(RECIPE_DIRECTORY.glob("*.yaml")), ids=lambda path: path.name)
def test_each_recipe_is_valid(path):
    assert read_settings(path, Recipe).stages


def test_distillation_recipe_has_two_vit_teachers():
    recipe = read_settings(RECIPE_DIRECTORY / "distil.yaml", Recipe)
    teachers = [(teacher.network.architecture, teacher.batch_size) for teacher in recipe.all_teachers.values()]
    assert teachers == [("clip_base", 256), ("dinov2_base", 256)]
    assert sum(recipe.datasets.values()) == pytest.approx(1.02)


def test_teacher_file_is_relative_to_recipe(tmp_path):
    (tmp_path / "recipe.yaml").write_text(f"{STAGES}\nteachers: {{first: runs/first.safetensors}}")
    assert read_settings(tmp_path / "recipe.yaml", Recipe).teachers == {"first": tmp_path / "runs/first.safetensors"}


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("datasets: {market: 0}", r"datasets\.market: Input should be greater than 0"),
        ("pool: {crops: 100}", "'pool' needs 'teachers'"),
        ("layer_decay: 0.8", "'layer_decay' needs the architecture clip_base or dinov2_base"),
        ("network: {architecture: dinov2_base}", "multiples of 14"),
        ("teachers: {../first: file}", "should match pattern"),
        ("teachers: {first: file}\nsynthetic_fraction: 0.2", r"set 'pool\.synthetic_fraction'"),
        (f"teachers: {{first: file}}\nteacher: {{{STAGES}}}", "not both"),
        (f"teachers: {{first: {{{STAGES}, datasets: {{market: 1}}}}}}", "teacher 'first' cannot have 'datasets'"),
        (f"teachers: {{first: {{{STAGES}, sead: 1}}}}", "did you mean 'seed'"),
    ],
)
def test_invalid_recipe_names_cause(tmp_path, line, expected_message):
    (tmp_path / "recipe.yaml").write_text(f"{STAGES}\n{line}")
    with pytest.raises(CrosscamError, match=expected_message):
        read_settings(tmp_path / "recipe.yaml", Recipe)
