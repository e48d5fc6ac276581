"""Pretrained trunks from `CROSSCAM_MODELS`, or else from Hugging Face.

The shipped weights do not need timm, so it is imported only by the functions that use it.
"""

from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from crosscam.common.extras import require_extra
from crosscam.common.process_state import isolate_imports
from crosscam.inference.model_files import find_model
from crosscam.networks.spec import NetworkSpec

_CLIP_BASE, _DINOV2_BASE = "vit_base_patch16_clip_quickgelu_224.openai", "vit_base_patch14_dinov2.lvd142m"
_VIT_BLOCK_COUNT = 12


def create_timm_trunk(name: str, pretrained: bool) -> nn.Module:
    require_extra("train", f"the {name} trunk")
    with isolate_imports():
        import timm

    local_path = find_model(f"{name}.safetensors")
    return timm.create_model(name, pretrained, pretrained_cfg_overlay={"file": str(local_path)} if local_path else None)


def create_vit_trunk(spec: NetworkSpec, pretrained: bool) -> Any:
    """Return a timm `VisionTransformer` that outputs all tokens, with position embeddings for the input size."""
    require_extra("train", f"the {spec.architecture} architecture")
    with isolate_imports():
        import timm

    name = _CLIP_BASE if spec.architecture == "clip_base" else _DINOV2_BASE
    return timm.create_model(
        name,
        pretrained,
        pretrained_cfg_overlay={"state_dict": _load_vit_state(name)} if pretrained else None,
        img_size=(spec.height, spec.width),
        num_classes=0,
        global_pool="",
        drop_path_rate=0.1,
    )


def _load_vit_state(name: str) -> dict[str, Tensor]:
    with isolate_imports():
        from huggingface_hub import hf_hub_download

    if local_path := find_model(f"{name}.safetensors"):
        state = load_file(local_path)
    elif name == _CLIP_BASE:
        state = load_file(hf_hub_download("timm/vit_base_patch16_clip_224.openai", "open_clip_model.safetensors"))
    else:
        state = load_file(hf_hub_download("facebook/dinov2-base", "model.safetensors"))
    if "embeddings.cls_token" in state:
        state = _convert_dinov2_state(state)
    return {key: value.float() for key, value in state.items()}


def _convert_dinov2_state(source: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename the parameters of DINOv2 from the layout of transformers to that of timm."""
    state = {"cls_token": source["embeddings.cls_token"], "pos_embed": source["embeddings.position_embeddings"]}
    for kind in ("weight", "bias"):
        state[f"patch_embed.proj.{kind}"] = source[f"embeddings.patch_embeddings.projection.{kind}"]
        state[f"norm.{kind}"] = source[f"layernorm.{kind}"]
    for index in range(_VIT_BLOCK_COUNT):
        layer, block = f"encoder.layer.{index}", f"blocks.{index}"
        for kind in ("weight", "bias"):
            for name in ("norm1", "norm2", "mlp.fc1", "mlp.fc2"):
                state[f"{block}.{name}.{kind}"] = source[f"{layer}.{name}.{kind}"]
            projections = [source[f"{layer}.attention.attention.{name}.{kind}"] for name in ("query", "key", "value")]
            state[f"{block}.attn.qkv.{kind}"] = torch.cat(projections)
            state[f"{block}.attn.proj.{kind}"] = source[f"{layer}.attention.output.dense.{kind}"]
        for number in (1, 2):
            state[f"{block}.ls{number}.gamma"] = source[f"{layer}.layer_scale{number}.lambda1"]
    return state
