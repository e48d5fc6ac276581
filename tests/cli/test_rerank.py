import json

import numpy as np
import pytest

from crosscam import rerank_distances
from evaluation.synthetic_datasets import create_feature_arrays

ARRAYS = create_feature_arrays()
NO_LABELS = dict.fromkeys(("query_ids", "query_cameras", "gallery_ids", "gallery_cameras"))


@pytest.fixture
def run_rerank(run_crosscam, tmp_path):
    def run(*options, **replaced_arrays):
        """Run the command in `tmp_path`. An array that is replaced by None is omitted from the file."""
        arrays = {name: values for name, values in (ARRAYS | replaced_arrays).items() if values is not None}
        np.savez(tmp_path / "features.npz", **arrays)
        return run_crosscam("rerank", "features.npz", *options, "--json", cwd=tmp_path)

    return run


def test_ecn_improves_on_cosine_ranking(run_rerank):
    cosine_report = json.loads(run_rerank("--method", "none").stdout)
    ecn_report = json.loads(run_rerank("-t", 2, "-q", 3, "-k", 8).stdout)
    assert ecn_report.keys() >= {"mAP", "rank1", "rank5", "rank10", "rank20", "seconds"}
    assert ecn_report["mAP"] > cosine_report["mAP"] + 3


def test_rerank_writes_distances_and_ranks_without_labels(run_rerank, tmp_path):
    result = run_rerank("--distances", "new/distances.npy", "--ranks", "ranks.npy", "--top", 1000, **NO_LABELS)
    report = json.loads(result.stdout)
    assert (report["queries"], report["gallery"], report["ranks"], result.stderr) == (20, 140, "ranks.npy", "")
    assert "mAP" not in report
    expected = rerank_distances(ARRAYS["query_features"], ARRAYS["gallery_features"], "ecn")
    np.testing.assert_allclose(np.load(tmp_path / "new/distances.npy"), expected, atol=1e-9)
    assert np.array_equal(np.load(tmp_path / "ranks.npy"), expected.argsort(1, kind="stable"))


def test_written_ranks_agree_with_scores(run_rerank, tmp_path):
    report = json.loads(run_rerank("--method", "none", "--ranks", "ranks.npy", "--top", 3).stdout)
    ranks = np.load(tmp_path / "ranks.npy")
    assert (ranks.shape, ranks.dtype) == ((20, 3), np.int32)
    assert report["rank1"] == 5 * np.sum(ARRAYS["gallery_ids"][ranks[:, 0]] == ARRAYS["query_ids"])


def test_incomplete_labels_give_ranks_and_warning(run_rerank, tmp_path):
    result = run_rerank("--ranks", "ranks.npy", query_ids=None)
    assert "lacks the arrays query_ids, so the result is not scored" in result.stderr
    assert np.load(tmp_path / "ranks.npy").shape == (20, 140)


@pytest.mark.parametrize(
    ("options", "replaced_arrays", "expected_message"),
    [
        ((), {"gallery_ids": None}, "lacks the arrays gallery_ids: add them to get scores, or give --distances"),
        (("--ranks", "a.npy"), {"gallery_features": None}, "lacks the arrays gallery_features"),
        ((), {"query_features": np.full((20, 32), np.nan)}, "query_features holds NaN"),
        ((), {"query_ids": np.array(["a"] * 20)}, "expected numbers in query_ids"),
        (("--ranks", "a.npy"), NO_LABELS | {"query_features": np.ones((0, 32))}, "at least one query"),
        (("--top", 5), {}, "--top needs --ranks"),
        (("--ranks", "features.npz"), {}, "--ranks must be a file name that ends in .npy"),
        (("--ranks", "a.npy", "--distances", "a.npy"), {}, "got a.npy twice"),
    ],
)
def test_invalid_input_gives_one_line_and_no_file(run_rerank, tmp_path, options, replaced_arrays, expected_message):
    result = run_rerank(*options, **replaced_arrays)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert expected_message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["features.npz"]


def test_ecn_matches_authors_code_on_market(run_rerank, shared_directory):
    with np.load(shared_directory / "data" / "market1501" / "osnet_features.npz") as file:
        arrays = {name: file[name][:: 2 if "query" in name else 1] for name in file}
    report = json.loads(run_rerank(**arrays).stdout)
    assert (report["mAP"], report["rank1"]) == pytest.approx((89.61, 93.71), abs=0.05)
