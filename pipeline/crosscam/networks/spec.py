"""The network description that a weights file stores in its metadata. This module does not import torch."""

from enum import StrEnum
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator
from safetensors import SafetensorError, safe_open

from crosscam.config.yaml_file import Settings
from crosscam.errors import CrosscamError

SHIPPED_WEIGHTS = Path(__file__).parent.parent / "shipped" / "pse.safetensors"
VIEWS = ("front", "side", "back")
JOINTS = (
    "head", "neck",
    "right_shoulder", "right_elbow", "right_wrist", "left_shoulder", "left_elbow", "left_wrist",
    "right_hip", "right_knee", "right_ankle", "left_hip", "left_knee", "left_ankle",
)  # fmt: skip
VIT_BASE_ARCHITECTURES = ("clip_base", "dinov2_base")
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


class NetworkVariant(StrEnum):
    """The four networks that the paper compares (section 5.1)."""

    baseline = "baseline"
    views_only = "views-only"
    pose_only = "pose-only"
    pse = "pse"

    @property
    def has_pose(self) -> bool:
        return self in (NetworkVariant.pose_only, NetworkVariant.pse)

    @property
    def has_views(self) -> bool:
        return self in (NetworkVariant.views_only, NetworkVariant.pse)


class NetworkSpec(Settings):
    architecture: Literal["compact", "resnet50", "inception_v4", "clip_base", "dinov2_base", "dinov2"] = "compact"
    """`resnet50` and `inception_v4` are the paper's. `clip_base` and `dinov2_base` are ViT-B, and `dinov2` is ViT-S;
    these three have neither pose nor views."""
    height: int = Field(128, ge=64)
    """The input height in pixels. Cost grows with the area."""
    width: int = Field(64, ge=32)
    pose: bool = True
    """Feed the 14 joint confidence maps into the network."""
    views: bool = True
    """Predict front, side or back, and mix three view units by it."""
    stripes: int = Field(4, ge=0, le=4)
    """Compact only: horizontal stripes, each with its own part of the embedding beside that of the whole body."""
    instance_norm: bool = True
    """Compact only: remove each crop's own colour and contrast from half of the early channels."""

    @property
    def stride(self) -> int:
        """The side of one cell of the feature map, in input pixels."""
        return 14 if self.architecture in ("dinov2", "dinov2_base") else 16

    @property
    def supports_pose_and_views(self) -> bool:
        return self.architecture in ("compact", "resnet50", "inception_v4")

    @model_validator(mode="after")
    def _check_input_size(self) -> Self:
        if self.height % self.stride or self.width % self.stride:
            raise ValueError(
                f"the height and width of a {self.architecture} network must be multiples of {self.stride}"
            )
        if self.architecture == "inception_v4" and min(self.height, self.width) < 96:
            raise ValueError("inception_v4 needs an input of at least 96 × 96")
        return self


def read_spec(path: Path) -> NetworkSpec:
    try:
        with safe_open(path, "numpy") as file:
            return NetworkSpec.model_validate_json((file.metadata() or {})["crosscam.network"])
    except FileNotFoundError:
        raise CrosscamError(f"{path} does not exist") from None
    except (SafetensorError, OSError, KeyError, ValueError):
        raise CrosscamError(f"{path} is not an embedder written by `crosscam train pse`") from None
