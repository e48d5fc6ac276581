import numpy as np
import pytest
import torch
from torch.nn import functional
from transformers import Dinov2Config, Dinov2Model

from crosscam.config.site import EmbedderSettings
from crosscam.embedding.embedder import load_embedder
from crosscam.inference.device import choose_device
from crosscam.networks.spec import NetworkSpec
from crosscam.networks.weights import build_network, save_weights


@pytest.fixture(scope="module")
def clip_network():
    torch.manual_seed(0)
    return build_network(NetworkSpec(architecture="clip_base", height=64, width=32)).eval()


def test_clip_uses_its_own_input_statistics(clip_network):
    assert clip_network.standardise.mean.flatten().tolist() == pytest.approx([0.4815, 0.4578, 0.4082], abs=1e-4)


def test_layer_depths_count_blocks_up_to_output(clip_network):
    depths, trunk = clip_network.get_layer_depths(), clip_network.middle
    parameters = trunk.pos_embed, trunk.blocks[0].attn.qkv.weight, trunk.blocks[11].mlp.fc2.bias, trunk.norm.weight
    assert [depths.get(parameter, 0) for parameter in parameters] == [12, 11, 0, 0]
    assert clip_network.get_frozen_modules() == [trunk.patch_embed]


def test_vit_runs_as_embedder_through_openvino(clip_network, tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSCAM_CACHE", str(tmp_path))
    save_weights(clip_network, tmp_path / "clip.safetensors")
    crops = np.random.default_rng(0).integers(0, 256, (2, 64, 32, 3), np.uint8)
    embedder = load_embedder(EmbedderSettings(model=tmp_path / "clip.safetensors"), choose_device("cpu"))
    result = embedder.embed_crops(list(crops))
    with torch.no_grad():
        expected = functional.normalize(clip_network(torch.as_tensor(crops).permute(0, 3, 1, 2) / 255).embedding)
    assert np.allclose(result.vectors, expected, atol=1e-3)
    assert result.feature_maps.shape == (2, 768, 4, 2)


def test_dinov2_trunk_from_transformers_layout_gives_same_tokens(tmp_path, monkeypatch):
    torch.manual_seed(0)
    reference, images = Dinov2Model(Dinov2Config(image_size=70)).eval(), torch.randn(1, 3, 70, 70)
    reference.save_pretrained(tmp_path)
    (tmp_path / "model.safetensors").rename(tmp_path / "vit_base_patch14_dinov2.lvd142m.safetensors")
    monkeypatch.setenv("CROSSCAM_MODELS", str(tmp_path))
    network = build_network(NetworkSpec(architecture="dinov2_base", height=70, width=70), imagenet=True).eval()
    with torch.no_grad():
        assert torch.allclose(network.middle(images), reference(images).last_hidden_state, atol=1e-3)
