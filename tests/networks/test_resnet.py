import subprocess
import sys

import timm
import torch
from safetensors.torch import save_file

from crosscam.networks.resnet import create_resnet18_trunk
from networks.seeded_weights import create_input, fill_deterministically


def test_pretrained_trunk_matches_timm(tmp_path, monkeypatch):
    reference, images = fill_deterministically(timm.create_model("resnet18")).eval(), create_input(64, 32)
    save_file(reference.state_dict(), tmp_path / "resnet18.a1_in1k.safetensors")
    monkeypatch.setenv("CROSSCAM_MODELS", str(tmp_path))
    reference.layer4 = reference.layer4[:1]
    with torch.no_grad():
        assert create_resnet18_trunk(pretrained=True).eval()(images).equal(reference.forward_features(images))


def test_shipped_weights_and_evaluation_load_without_training_dependencies():
    script = """
import sys
import crosscam.evaluation.reproduction, crosscam.training.train
from crosscam.networks.spec import SHIPPED_WEIGHTS
from crosscam.networks.weights import load_for_inference
load_for_inference(SHIPPED_WEIGHTS)
print({"timm", "transformers", "huggingface_hub", "h5py", "sklearn"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
