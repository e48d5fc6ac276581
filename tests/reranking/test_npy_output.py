import numpy as np
import pytest

from crosscam.reranking.npy_output import open_distance_writer, open_rank_writer


def test_writers_concatenate_blocks_and_break_ties_by_index(tmp_path):
    distances = np.array([[9, 0.5, 0.25, 0.5], [9, 1, 1 - 1e-12, 0], [9, 0, 1, 2]])[:, 1:]
    with (
        open_distance_writer(tmp_path / "distances.npy", 3, 3) as write_distances,
        open_rank_writer(tmp_path / "ranks.npy", 3, 2) as write_ranks,
    ):
        for block in (distances[:2], distances[2:]):
            write_distances(block)
            write_ranks(block)
    assert np.array_equal(np.load(tmp_path / "distances.npy"), distances)
    assert np.load(tmp_path / "ranks.npy").tolist() == [[1, 0], [2, 1], [0, 1]]


def test_interrupted_writer_leaves_no_file(tmp_path):
    with pytest.raises(KeyboardInterrupt), open_distance_writer(tmp_path / "distances.npy", 2, 2) as write_distances:
        write_distances(np.zeros((1, 2)))
        raise KeyboardInterrupt
    assert not any(tmp_path.iterdir())
