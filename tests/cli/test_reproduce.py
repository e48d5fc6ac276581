import json
import re

import numpy as np
import pytest

from crosscam.evaluation.retrieval import score_retrieval
from crosscam.networks.spec import read_spec
from evaluation import synthetic_datasets


@pytest.fixture
def reproduce_rows(run_crosscam):
    def run(*arguments):
        result = run_crosscam("reproduce", *arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["rows"]

    return run


def test_patch_table_prints_mean_deviation_and_published_value(run_crosscam, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    result = run_crosscam("reproduce", "dpml-2", synthetic_datasets.write_ilids(tmp_path), "--splits", 2)
    rows = re.findall(r"ilids +(\w+) +[\d.]+ ± [\d.]+ \(([\d.]+)\)", result.stdout)
    assert rows == [("kissme", "28.4"), ("pml", "51.7"), ("dpml", "57.6")], result.stdout + result.stderr
    assert "standard deviation of 2 runs" in result.stdout


def test_reranking_table_scores_each_method_on_features_file(reproduce_rows, tmp_path):
    arrays = synthetic_datasets.create_feature_arrays()
    np.savez(tmp_path / "features.npz", **arrays)
    rows = reproduce_rows("pse-2", tmp_path / "features.npz", "--cuhk03", tmp_path / "features.npz")
    assert [row["dataset"] for row in rows] == ["market1501"] * 5 + ["cuhk03"] * 5
    assert len({row["mean"]["mAP"] for row in rows}) == 5
    for row in rows:
        assert row["mean"] == score_retrieval(*arrays.values(), row["setting"]).figures(("mAP", "rank1"))
    assert (rows[4]["setting"], rows[4]["std"], rows[4]["paper"]) == ("ecn", None, {"mAP": 71.1, "rank1": 82.3})


def test_embedding_table_scores_shipped_weights_on_both_datasets(reproduce_rows, tmp_path):
    market_directory = synthetic_datasets.write_market1501(tmp_path / "market")
    rows = reproduce_rows("pse-3", market_directory, "--mars", synthetic_datasets.write_mars(tmp_path / "mars"))
    assert [(row["dataset"], row["method"]) for row in rows] == [("market1501", "pse")] * 5 + [("mars", "pse")] * 5
    assert rows[0]["mean"]["rank1"] == rows[5]["mean"]["rank1"] == 100


def test_distractor_table_adds_available_images(reproduce_rows, tmp_path):
    rows = reproduce_rows("pse-4", synthetic_datasets.write_market1501(tmp_path), "--distractors", tmp_path / "query")
    summaries = [(row["setting"], row["mean"]["rank1"], row["paper"].get("rank1")) for row in rows]
    assert summaries == [("0_distractors", 100, 87.7), ("4_distractors", 0, None)]


def test_search_table_has_row_for_each_detection_count(reproduce_rows, shared_directory, tmp_path):
    rows = reproduce_rows("pse-5", synthetic_datasets.write_prw_sample(tmp_path, shared_directory))
    assert [row["setting"] for row in rows] == ["3_per_frame", "5_per_frame", "10_per_frame"]
    assert rows[1]["mean"]["mAP"] > rows[0]["mean"]["mAP"] > 40


def test_pose_table_trains_each_variant_with_each_seed(reproduce_rows, tmp_path):
    recipe = {"start_from": "random", "batch_size": 8, "network": {"height": 64, "width": 32}, "seed": 7}
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe | {"stages": [{"steps": 1, "train": ["head"]}]}))
    options = "--recipe", tmp_path / "recipe.yaml", "--out", tmp_path / "runs", "--seeds", 2
    rows = reproduce_rows("pse-1", synthetic_datasets.write_market1501(tmp_path / "market"), *options)
    branches = {
        "baseline": (False, False),
        "views-only": (False, True),
        "pose-only": (True, False),
        "pse": (True, True),
    }
    assert [(row["method"], row["runs"]) for row in rows] == [(variant, 2) for variant in branches]
    assert rows[0]["std"].keys() == rows[0]["paper"].keys() == {"mAP", "rank1", "rank5", "rank10", "rank50"}
    for variant, expected_branches in branches.items():
        first_path, second_path = (tmp_path / "runs" / variant / f"seed-{seed}/pse.safetensors" for seed in (7, 8))
        assert (read_spec(first_path).pose, read_spec(first_path).views) == expected_branches
        assert first_path.read_bytes() != second_path.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("pse-1", "."), "pse-1 needs --recipe"),
        (("pse-4", "."), "pse-4 needs --distractors"),
        (("pse-3", ".", "--recipe", "vit.yaml"), "--recipe needs --out"),
        (("dpml-1", ".", "--embedder", "model.onnx"), "--embedder needs a pse table"),
        (("dpml-1", "."), "expected a directory 'cam_a'"),
        (("pse-1", ".", "--recipe", "vit.yaml", "--out", "runs"), "to compare pose and views, got clip_base"),
    ],
)
def test_invalid_options_give_one_line(run_crosscam, tmp_path, arguments, expected_message):
    (tmp_path / "vit.yaml").write_text("{network: {architecture: clip_base}, stages: [{steps: 1}]}")
    result = run_crosscam("reproduce", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert expected_message in result.stderr
