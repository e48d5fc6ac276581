import pytest

from crosscam.common.files import write_atomically


def test_write_atomically_gives_concurrent_writers_distinct_temporary_paths(tmp_path):
    with write_atomically(tmp_path / "model.pt") as first_path, write_atomically(tmp_path / "model.pt") as second_path:
        first_path.write_text("first")
        second_path.write_text("second")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]


def test_write_atomically_keeps_old_content_after_exception(tmp_path):
    (path := tmp_path / "model.pt").write_text("old")
    with pytest.raises(KeyError), write_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise KeyError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
