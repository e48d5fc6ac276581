"""A training recipe, as read from `configs/train/`."""

from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, StringConstraints, Tag, model_validator

from crosscam.config.yaml_file import RelativePath, Settings
from crosscam.networks.spec import VIT_BASE_ARCHITECTURES, NetworkSpec

Part = Literal["input", "early", "middle", "late", "view", "units", "head"]
TeacherName = Annotated[str, StringConstraints(pattern=r"^[\w-]+$")]
Teacher = Annotated[
    Annotated["Recipe", Tag("recipe")] | Annotated[RelativePath, Tag("file")],
    Discriminator(lambda value: "recipe" if isinstance(value, dict | Settings) else "file"),
]


class Stage(Settings):
    steps: int = Field(gt=0)
    train: list[Part] | None = Field(None, min_length=1)
    """The parts that learn; all of them if left out. A stage that trains only `view` uses only the view loss."""
    learning_rate: float = Field(1e-3, gt=0)
    warmup_steps: int | None = Field(None, gt=0)
    """Steps over which the learning rate rises from zero. Left out, a tenth of `steps`, and at most 100."""
    decay_share: float = Field(0.6, gt=0, le=1)
    """The final fraction of the steps, over which the rate falls to zero. Before it, `steps` may change on resuming."""
    augmentation: float = Field(1.0, ge=0, le=1.5)
    """Scales box jitter, occlusion and camera simulation. More generalises better and converges more slowly."""
    final_augmentation: float | None = Field(None, ge=0, le=1.5)
    """Replaces `augmentation` for the last 15% of the steps, so that training ends on crops closer to real ones."""


class PoolSettings(Settings):
    """The pool of crops with cached teacher embeddings, from which a student draws its batches."""

    crops: int | None = Field(None, gt=0)
    """More crops overfit less and take longer to embed. Left out, each crop is drawn about 20 times in training."""
    memory_fraction: float = Field(0.6, gt=0, lt=1)
    """The pool is reduced to fit this fraction of the device's free memory. The rest is left for the training step."""
    synthetic_fraction: float = Field(2 / 3, ge=0, le=1)
    """The fraction of the pool made of synthetic identities. Each of their crops costs a pass of every teacher."""


class Recipe(Settings):
    stages: list[Stage] = Field(min_length=1)
    network: NetworkSpec = NetworkSpec()
    start_from: Literal["imagenet", "shipped", "random"] | RelativePath = Field("imagenet", union_mode="left_to_right")
    """`imagenet` is the architecture's pretrained trunk. From a weights file, every tensor that fits is taken."""
    pose_from: RelativePath | None = None
    """The result of `crosscam train pose`. Left out, the pose network of the shipped weights is used."""
    datasets: dict[str, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    """Directories or archives inside the data directory, each with its sampling weight. Left out, it is one set."""
    synthetic_fraction: float = Field(0.0, ge=0, le=1)
    """In training on labels, the fraction of a batch's identities that are replaced by synthetic ones."""
    batch_size: int = Field(64, ge=8, multiple_of=8)
    optimiser: Literal["adamw", "orthogonal"] = "adamw"
    """`orthogonal` updates convolution kernels with Muon, and the other parameters with AdamW."""
    weight_decay: float = Field(0.05, ge=0)
    layer_decay: float = Field(1.0, gt=0, le=1)
    """ViT-B only: each block's learning rate relative to the next one's. Lower keeps more of the pretraining."""
    max_gradient_norm: float | None = Field(None, gt=0)
    """Gradients are clipped to this total norm."""
    cpu_bfloat16: bool = False
    """Compute in bfloat16 on a CPU too: faster with AVX-512 BF16 or AMX, and far slower without."""
    cuda_graph: bool = True
    """On CUDA, replay the whole step as one graph, which removes the cost of launching its kernels."""
    compile: bool = False
    """On CUDA, run the network and the augmentation through `torch.compile`. It needs a C compiler and starts late."""
    held_out: int = Field(0, ge=0)
    """People kept out of training and scored at the end, for comparing recipes."""
    seed: int = 0
    teachers: dict[TeacherName, Teacher] = Field(default_factory=dict)
    """Recipes that are trained first, or weights files. With any, this network learns from them and not from labels."""
    teacher: "Recipe | None" = None
    """Short for `teachers: {teacher: ...}`."""
    pool: PoolSettings = PoolSettings()

    @property
    def all_teachers(self) -> dict[str, Teacher]:
        return {"teacher": self.teacher} if self.teacher else self.teachers

    @model_validator(mode="after")
    def _check_key_combinations(self) -> Self:
        if self.teacher and self.teachers:
            raise ValueError("give either 'teacher' or 'teachers', not both")
        if self.all_teachers and self.synthetic_fraction:
            raise ValueError("'synthetic_fraction' has no effect with teachers: set 'pool.synthetic_fraction'")
        if not self.all_teachers and self.pool != PoolSettings():
            raise ValueError("'pool' needs 'teachers'")
        if self.layer_decay != 1 and self.network.architecture not in VIT_BASE_ARCHITECTURES:
            raise ValueError(f"'layer_decay' needs the architecture {' or '.join(VIT_BASE_ARCHITECTURES)}")
        for name, teacher in self.all_teachers.items():
            if isinstance(teacher, Recipe) and teacher.datasets:
                raise ValueError(f"teacher '{name}' cannot have 'datasets': it trains on those of its student")
        return self
