import json

from crosscam.reranking.dpml.model import PatchModel
from evaluation import synthetic_datasets


def test_train_dpml_writes_loadable_model_from_identity_directories(run_crosscam, tmp_path):
    for identity in range(8):
        for shot in range(3):
            synthetic_datasets.write_crop(tmp_path / "people" / f"person {identity}" / f"{shot}.png", identity, shot)
    output_path = tmp_path / "new" / "model.safetensors"
    options = "--patches", "colour-sift", "--dimensions", 6, "--metrics", 4, "--json"
    result = run_crosscam("train", "dpml", tmp_path / "people", "--out", output_path, *options)
    assert json.loads(result.stdout)["model"] == str(output_path)
    model = PatchModel.load(output_path)
    assert (model.extractor, model.projections.shape, len(model.weights)) == ("colour-sift", (4, 6, 6), 60)


def test_train_dpml_rejects_directory_as_output(run_crosscam, tmp_path):
    result = run_crosscam("train", "dpml", tmp_path, "--out", tmp_path)
    assert result.returncode == 1
    assert "--out names the file to write" in result.stderr
