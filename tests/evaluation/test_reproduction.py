import numpy as np
import pytest

from crosscam.common.dataset_files import DatasetFiles
from crosscam.datasets.market import read_distractors, read_market
from crosscam.evaluation.choices import Dataset, TableName
from crosscam.evaluation.paper_tables import RowKey, get_paper_table
from crosscam.evaluation.protocols import Experiment, run_fixed_split
from crosscam.evaluation.reproduction import (
    RunResult,
    compare_gallery_sizes,
    read_distractor_increments,
    summarise_runs,
)
from crosscam.evaluation.retrieval import RetrievalScores
from evaluation.synthetic_datasets import BAND_EXTRACTOR, ignore_progress, write_market1501


@pytest.mark.parametrize("name", TableName)
def test_paper_table_has_one_value_per_metric(name):
    table = get_paper_table(name)
    assert {len(row) for row in table.published_scores.values()} == {len(table.metrics)}


def test_pose_table_selects_published_rows_by_architecture():
    key = RowKey(Dataset.market1501, "pse")
    tables = [get_paper_table(TableName.pse_1, architecture) for architecture in ("resnet50", "inception_v4")]
    assert [table.published_scores[key][0] for table in tables] == [69.0, 64.9]


def test_summary_has_mean_sample_deviation_and_published_value():
    results = [
        RunResult(RowKey(Dataset.viper, method), RetrievalScores(0, offset + np.arange(50.0), 316))
        for method, offset in (("pml", 10), ("kissme", 5), ("pml", 20), ("pml", 30))
    ]
    pml_row, kissme_row = summarise_runs(get_paper_table(TableName.dpml_1), results)
    assert (pml_row.run_count, pml_row.mean) == (3, {"rank1": 20, "rank10": 29, "rank20": 39})
    assert pml_row.standard_deviation == {"rank1": 10, "rank10": 10, "rank20": 10}
    assert pml_row.published == {"rank1": 33.54, "rank10": 75.70, "rank20": 86.65}
    assert (kissme_row.run_count, kissme_row.standard_deviation) == (1, None)


def test_gallery_size_rows_equal_separate_evaluations(tmp_path):
    split = read_market(DatasetFiles(write_market1501(tmp_path)))
    files = DatasetFiles(tmp_path / "query")  # each of these four images outranks the matches of one query
    increments = read_distractor_increments(files, seed=3, counts=(0, 1, 3, 10, 20))
    results = list(compare_gallery_sizes("pse", split, increments, BAND_EXTRACTOR, ignore_progress))
    assert [key.setting for key, _ in results] == [f"{count}_distractors" for count in (0, 1, 3, 4)]
    assert [scores.get_metric("rank1") for _, scores in results] == [100, 75, 25, 0]
    distractors = read_distractors(files, 3, seed=3)
    assert sorted(increments[0].names + increments[1].names) == distractors.names
    expected = run_fixed_split(Experiment(BAND_EXTRACTOR), split, ignore_progress, distractors)
    assert results[2].scores.figures() == expected.figures()
