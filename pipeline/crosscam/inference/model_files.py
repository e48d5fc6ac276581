"""Lookup of model files, and the cache directory for downloads and exports."""

import hashlib
import os
from pathlib import Path

from platformdirs import user_cache_path

from crosscam.errors import CrosscamError


def get_cache_directory() -> Path:
    return Path(os.environ.get("CROSSCAM_CACHE") or user_cache_path("crosscam"))


def find_model(name: str | Path) -> Path | None:
    """Return `name` if that path exists, or else the file of that name in `CROSSCAM_MODELS` or the cache."""
    directories = [Path(directory) for directory in [os.environ.get("CROSSCAM_MODELS")] if directory] + [
        get_cache_directory()
    ]
    candidates = [Path(name), *(directory / Path(name).name for directory in directories)]
    return next((candidate for candidate in candidates if candidate.exists()), None)


def require_model(name: str | Path) -> Path:
    path = find_model(name)
    if path is None or not path.is_file():
        raise CrosscamError(f"the model file {name} does not exist at that path, in CROSSCAM_MODELS or in the cache")
    return path


def compute_fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
