"""Crosscam follows people across cameras. docs/python.md describes the names below.

Each name is imported on first use, so that importing the package, or `crosscam.client`, does not load NumPy.
"""

import importlib
from typing import TYPE_CHECKING

from crosscam.common.process_state import isolate_imports
from crosscam.errors import CrosscamError

if TYPE_CHECKING:
    from crosscam.api.embedding import embed_crops
    from crosscam.api.history import TrackTable
    from crosscam.api.reranking import rerank_distances
    from crosscam.api.result import TrackingResult
    from crosscam.api.tracker import MultiCameraTracker

    __version__: str

__all__ = [
    "CrosscamError",
    "MultiCameraTracker",
    "TrackTable",
    "TrackingResult",
    "__version__",
    "embed_crops",
    "rerank_distances",
]
_MODULE_NAMES = {
    "MultiCameraTracker": "tracker",
    "TrackTable": "history",
    "TrackingResult": "result",
    "embed_crops": "embedding",
    "rerank_distances": "reranking",
}

if not TYPE_CHECKING:  # a type checker would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        if name == "__version__":
            globals()[name] = importlib.import_module("importlib.metadata").version(__name__)
        elif name in _MODULE_NAMES:
            with isolate_imports():
                globals()[name] = getattr(importlib.import_module(f"crosscam.api.{_MODULE_NAMES[name]}"), name)
        else:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
