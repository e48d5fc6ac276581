"""Cached export of a torch module to OpenVINO's format. A child process keeps torch's memory out of this one."""

import logging
import pkgutil
import subprocess
import sys
import threading
from pathlib import Path

from filelock import FileLock

from crosscam.common.process_state import isolate_imports
from crosscam.errors import CrosscamError
from crosscam.inference.model_files import get_cache_directory
from crosscam.inference.runner import Model, Size

with isolate_imports():
    import openvino

log = logging.getLogger(__name__)
_GRAPH_VERSION = 2  # increment when a builder's inputs or outputs change
_export_lock = threading.Lock()  # one model at a time: each child process takes a gigabyte


def export_model(model: Model, size: Size) -> Path:
    height, width = model.example_size if model.has_dynamic_size else size
    name = f"{model.tag}-{height}x{width}-v{_GRAPH_VERSION}-{openvino.__version__.partition('-')[0]}"
    target = get_cache_directory() / "exports" / f"{name}.xml"
    target.parent.mkdir(parents=True, exist_ok=True)
    with _export_lock, FileLock(target.with_suffix(".lock")):
        if not target.exists():
            log.info("Exporting %s for this CPU; later runs reuse it.", model.path.name)
            arguments = [model.builder, str(model.path), str(height), str(width), str(target)]
            child = subprocess.run([sys.executable, "-Pm", __name__, *arguments], capture_output=True, text=True)
            if child.returncode:
                cause = (child.stderr.strip().splitlines() or [f"exit status {child.returncode}"])[-1]
                raise CrosscamError(f"cannot load the model {model.path}: {cause}")
    return target


def _convert_module(builder: str, path: str, height: str, width: str, target: str) -> None:
    import torch

    try:
        module = pkgutil.resolve_name(builder)(Path(path))
    except CrosscamError as error:
        sys.exit(str(error))
    with torch.no_grad():
        graph = openvino.convert_model(module, example_input=torch.zeros(1, 3, int(height), int(width)))
    # The .xml file is renamed last, so its existence marks a complete export.
    temporary_path = Path(target).with_suffix(".part")
    openvino.serialize(graph, temporary_path.with_suffix(".part.xml"), Path(target).with_suffix(".bin"))
    temporary_path.with_suffix(".part.xml").replace(target)


if __name__ == "__main__":
    _convert_module(*sys.argv[1:])
