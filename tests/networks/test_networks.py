import pytest
import torch
from torch.nn import functional

from crosscam.networks.spec import SHIPPED_WEIGHTS, NetworkSpec
from crosscam.networks.weights import build_network, load_for_inference, load_network, save_weights


@pytest.mark.parametrize(
    ("spec", "embedding_size"),
    [
        (NetworkSpec(), 512),
        (NetworkSpec(pose=False, views=False, stripes=0, instance_norm=False), 512),
        (NetworkSpec(architecture="resnet50", height=96, width=96), 1536),
        (NetworkSpec(architecture="inception_v4", height=96, width=96), 1536),
        (NetworkSpec(architecture="dinov2", height=84, width=42), 768),
        (NetworkSpec(architecture="clip_base", height=64, width=32), 1536),
        (NetworkSpec(architecture="dinov2_base", height=84, width=42), 1536),
    ],
    ids=lambda value: getattr(value, "architecture", ""),
)
def test_folding_batch_norms_preserves_outputs(tmp_path, spec, embedding_size):
    torch.manual_seed(0)
    crops = torch.rand(2, 3, spec.height, spec.width)
    save_weights(build_network(spec), tmp_path / "weights")
    with torch.no_grad():
        unfolded, folded = (load(tmp_path / "weights")(crops) for load in (load_network, load_for_inference))
    assert (unfolded.embedding.shape, unfolded.view_logits.shape, unfolded.feature_map.ndim) == (
        (2, embedding_size),
        (2, 3),
        4,
    )
    for first, second in zip(unfolded, folded, strict=True):
        assert torch.allclose(first, second, atol=1e-3, rtol=1e-3)


def test_paper_network_has_17_input_channels_and_5x5_view_map():
    network = build_network(NetworkSpec(architecture="resnet50", height=224, width=224))
    assert network.input.layers[0].in_channels == 17
    assert network.view[:3](torch.zeros(1, 256, 56, 56)).shape == (1, 256, 5, 5)


def test_joint_maps_are_invariant_to_input_size():
    torch.manual_seed(0)
    pose, crops = load_network(SHIPPED_WEIGHTS).pose, torch.randn(2, 3, 128, 64)
    with torch.no_grad():
        native_maps, large_maps = (
            pose.compute_confidence_maps(crops),
            pose.compute_confidence_maps(functional.interpolate(crops, scale_factor=2.0)),
        )
    assert large_maps.shape == (2, 14, 64, 32)
    assert torch.allclose(large_maps, functional.interpolate(native_maps, scale_factor=2.0, mode="bilinear"), atol=1e-5)


def test_only_unit_of_predicted_view_gets_gradient():
    network = build_network(NetworkSpec()).eval()
    network.view[-1].bias.data = torch.tensor([0.0, 200.0, 0.0])
    network(torch.rand(1, 3, 128, 64)).embedding.sum().backward()
    assert [bool(unit.body[0][0].weight.grad.any()) for unit in network.units] == [False, True, False]
