import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from crosscam.training.cuda_graph import GraphedStep
from crosscam.training.data import load_training_set
from crosscam.training.initialise import create_initial_network, load_pose_network
from crosscam.training.objectives.distillation import DistillationObjective
from crosscam.training.objectives.identity import IdentityObjective
from crosscam.training.objectives.pose import PoseObjective
from crosscam.training.optimiser import Optimiser
from crosscam.training.pool import Pool
from crosscam.training.recipe import Recipe
from crosscam.training.synthesis import IdentitySynthesiser
from crosscam.training.train import train_embedder

CPU = torch.device("cpu")
SMALL_RECIPE = {
    "start_from": "random",
    "batch_size": 8,
    "network": {"height": 64, "width": 32},
    "optimiser": "orthogonal",
}
HOST_OPERATORS = {"_local_scalar_dense", "item", "lift_fresh", "nonzero", "masked_select", "multinomial", "bincount"}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


class OperatorRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.names.add(operator.overloadpacket.__name__)
        return operator(*args, **(kwargs or {}))


def create_objective(kind, recipe, training_set):
    if kind == "pose":
        return PoseObjective(load_pose_network(recipe), training_set.crops, torch.rand(24, 1, 14, 3), recipe.batch_size)
    network = create_initial_network(recipe)
    if kind == "identity":
        return IdentityObjective(network, recipe, training_set, IdentitySynthesiser(load_pose_network(recipe), CPU))
    pool = Pool(
        training_set.crops.unflatten(0, (6, 4)), torch.eye(512)[:24].view(6, 4, 512), training_set.views.view(6, 4)
    )
    return DistillationObjective(network, recipe, CPU, lambda: pool)


@pytest.mark.parametrize("kind", ["identity", "distillation", "pose"])
def test_step_neither_reads_from_device_nor_uploads_host_data(training_set, kind):
    recipe = Recipe(**SMALL_RECIPE, synthetic_fraction=0.5, max_gradient_norm=1, stages=[{"steps": 1}])
    objective, strength = create_objective(kind, recipe, training_set), torch.ones(())
    optimiser = Optimiser(objective, recipe)
    objective.begin_stage(recipe.stages[0])
    with OperatorRecorder() as recorder:
        objective(strength).backward()
        optimiser.apply_gradients()
    assert {"convolution_backward", "_fused_adamw_", "bmm"} <= recorder.names
    assert not recorder.names & HOST_OPERATORS


@needs_cuda
def test_graphed_step_runs_once_per_call_and_follows_seed():
    counter = torch.zeros((), device="cuda")

    def run_step():
        return counter.add_(1) + torch.rand((), device="cuda")

    step = GraphedStep(run_step)
    for index in range(7):
        torch.manual_seed(index)
        expected = index + 1 + torch.rand((), device="cuda").item()
        torch.manual_seed(index)
        assert step().item() == pytest.approx(expected)


@needs_cuda
def test_training_in_cuda_graph_matches_eager_training(people_directory, tmp_path):
    training_set, losses = load_training_set(people_directory, {}, None, torch.device("cuda")), {}
    for cuda_graph in (False, True):
        settings = SMALL_RECIPE | {"cuda_graph": cuda_graph, "stages": [{"steps": 8, "learning_rate": 1e-4}]}
        reports = []
        recipe = Recipe(**settings, teacher=Recipe(**settings, synthetic_fraction=0.3))
        train_embedder(recipe, training_set, tmp_path / str(cuda_graph), reports.append)
        losses[cuda_graph] = [report.loss for report in reports if report.loss is not None]
    assert losses[True] == pytest.approx(losses[False], rel=0.2, abs=0.5)
