import json
import shutil

import pytest

from evaluation import synthetic_datasets


def test_eval_scores_archive_and_writes_plot(run_crosscam, tmp_path):
    archive = shutil.make_archive(tmp_path / "CUHK01", "zip", synthetic_datasets.write_cuhk01(tmp_path / "set"))
    result = run_crosscam(
        "eval", "cuhk01", archive, "--method", "pml", "--splits", 2, "--plot", tmp_path / "c.png", "--json"
    )
    report = json.loads(result.stdout)
    assert (report["features"], report["queries"], report["splits"]) == ("colour-sift", 6, 2)
    assert report["rank1"] > 80
    assert report["std"].keys() == {"mAP", "rank1", "rank5", "rank10", "rank20"}
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ((), "expected a directory 'cam_a'"),
        (("--method", "dpml", "--rerank", "ecn"), "--rerank needs --method pse"),
        (("--distractors", "."), "--distractors needs market1501"),
        (("--detector", "yolo26s.pt"), "--detector needs prw"),
    ],
)
def test_eval_rejects_invalid_options_with_one_line(run_crosscam, tmp_path, options, expected_message):
    result = run_crosscam("eval", "viper", tmp_path, *options)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert expected_message in result.stderr


def test_shipped_patch_model_matches_shipped_embedder(run_crosscam, tmp_path):
    """After new weights are shipped, this fails until `crosscam train dpml` has been run for them."""
    synthetic_datasets.write_crop(tmp_path / "more" / "distractor.jpg", 77)
    market = synthetic_datasets.write_market1501(tmp_path / "market")
    result = run_crosscam(
        "eval", "market1501", market, "--patch-model", "shipped", "--distractors", tmp_path / "more", "--json"
    )
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["queries"], report["gallery"], report["rank5"]) == (4, 14, 100)


def test_eval_prw_scores_real_frames(run_crosscam, shared_directory, tmp_path):
    synthetic_datasets.write_prw_sample(tmp_path, shared_directory)
    result = run_crosscam("eval", "prw", tmp_path, "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["frames"], report["queries"]) == (16, 13)
    assert [report[f"{count}_per_frame"]["gallery"] for count in (3, 5, 10)] == [48, 80, 160]
    assert all(report[key] == report["5_per_frame"][key] for key in ("mAP", "rank1", "rank5", "rank10", "rank20"))
    assert report["ground_truth"]["mAP"] > report["3_per_frame"]["mAP"] > 40


def test_prid_ranks_impostors_of_both_cameras(run_crosscam, tmp_path):
    """Identity 9 is a copy of the crop of identity 1 in camera 1, so it outranks that query's match."""
    for name, person, shot in (("00001_c1", 1, 0), ("00001_c2", 1, 1), ("00009_c1", 1, 0), ("00002_c1", 2, 0)):
        synthetic_datasets.write_crop(tmp_path / f"{name}_0.png", person, shot)
    synthetic_datasets.write_crop(tmp_path / "00002_c2_0.png", 2, 0)
    result = run_crosscam("eval", "prid", tmp_path, "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["queries"], report["gallery"], report["rank1"], report["mAP"]) == (4, 5, 50, 75)
