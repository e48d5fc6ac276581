"""The file from which an interrupted run resumes."""

import pickle
from pathlib import Path

import torch

from crosscam.common.files import write_atomically
from crosscam.errors import CrosscamError
from crosscam.training.data import TrainingSet
from crosscam.training.objectives.base import Objective
from crosscam.training.optimiser import Optimiser
from crosscam.training.recipe import Recipe

_FORMAT_VERSION = 2
_KEYS_THAT_MAY_CHANGE = {"stages", "start_from", "pose_from", "teacher", "teachers", "pool", "cuda_graph", "compile"}


class Checkpoint:
    def __init__(self, path: Path, recipe: Recipe, data: TrainingSet) -> None:
        self.path = path
        self._settings = recipe.model_dump(mode="json", exclude=_KEYS_THAT_MAY_CHANGE) | {
            "teachers": list(recipe.all_teachers),
            "crop count": len(data.crops),
            "identity count": len(data.identities.unique()),
        }

    def save_state(self, completed_steps: int, objective: Objective, optimiser: Optimiser) -> None:
        content = {
            "version": _FORMAT_VERSION,
            "settings": self._settings,
            "completed_steps": completed_steps,
            "objective": objective.state_dict(),
            "optimiser": optimiser.get_state(),
        }
        with write_atomically(self.path) as temporary_path:
            torch.save(content, temporary_path)

    def restore_state(self, objective: Objective, optimiser: Optimiser) -> int:
        """Return the number of completed steps, which is zero if there is no checkpoint."""
        if not self.path.exists():
            return 0
        remedy = "delete it, or choose another --out directory"
        try:
            content = torch.load(self.path, map_location="cpu")
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
            raise CrosscamError(f"{self.path} is not a readable checkpoint: {remedy}") from None
        if content.get("version") != _FORMAT_VERSION:
            raise CrosscamError(f"{self.path} is from another version of Crosscam: {remedy}")
        if changed := [key for key, value in self._settings.items() if content["settings"].get(key) != value]:
            raise CrosscamError(
                f"{self.path} is from another recipe or data set, which differs in {', '.join(changed)}: {remedy}"
            )
        try:
            objective.load_state_dict(content["objective"])
        except RuntimeError:
            raise CrosscamError(f"{self.path} is from a data set with other labels: {remedy}") from None
        optimiser.load_state(content["optimiser"])
        return content["completed_steps"]
