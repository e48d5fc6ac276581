import json

import numpy as np
import pytest

from crosscam.config.site import Site
from crosscam.linking.matcher import Matcher
from evaluation import synthetic_datasets


def write_named_crops(directory, person_count, camera_count):
    for person in range(1, person_count + 1):
        for camera in range(1, camera_count + 1):
            synthetic_datasets.write_crop(directory / f"{person:05d}_c{camera}_0.jpg", person, camera)
    return directory


def test_train_appearance_writes_model_that_matcher_loads(run_crosscam, tmp_path):
    output_path = tmp_path / "new" / "appearance.json"
    data_directory = write_named_crops(tmp_path / "people", 8, 2)
    result = run_crosscam("train", "appearance", data_directory, "--out", output_path, "--json")
    assert result.returncode == 0, result.stderr
    model = Matcher(Site(cameras=[{"source": "door.mp4"}], embedder={"appearance_model": output_path})).appearance_model
    assert model.embedder == json.loads(result.stdout)["embedder"]
    assert list(model.embedding) == json.loads(output_path.read_text())["embedding"]
    dissimilar, similar = model.score_embeddings(np.array([0, 0.9]), np.full(2, 0.5))
    assert dissimilar < 0 < similar


@pytest.mark.parametrize(
    ("person_count", "camera_count", "message"),
    [(0, 0, "images named like"), (4, 1, "seen by both cameras"), (1, 2, "several people")],
)
def test_train_appearance_rejects_insufficient_data(run_crosscam, tmp_path, person_count, camera_count, message):
    write_named_crops(tmp_path, person_count, camera_count)
    result = run_crosscam("train", "appearance", tmp_path, "--out", tmp_path / "appearance.json")
    assert result.returncode == 1
    assert message in result.stderr and str(tmp_path) in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "appearance.json").exists()


def test_train_appearance_rejects_market_without_even_identities(run_crosscam, tmp_path):
    write_named_crops(tmp_path / "bounding_box_test", 1, 2)
    result = run_crosscam("train", "appearance", tmp_path, "--out", tmp_path / "appearance.json")
    assert result.returncode == 1
    assert "expected" in result.stderr and str(tmp_path) in result.stderr and "Traceback" not in result.stderr


def test_train_appearance_rejects_directory_as_output(run_crosscam, tmp_path):
    result = run_crosscam("train", "appearance", tmp_path, "--out", tmp_path)
    assert result.returncode == 1
    assert "--out names the file to write" in result.stderr
