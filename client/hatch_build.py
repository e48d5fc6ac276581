"""Build crosscam-client from `crosscam.client` and the modules that it imports, taken from ../pipeline.

They are installed under crosscam_client/, which crosscam_client.pth appends to `sys.path`. The distribution therefore
shares no file with the full one, and the full one takes precedence where both are installed.
"""

import ast
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def list_imported_modules(path: Path) -> list[str]:
    """Return the names that `path` imports at its top level. `from a import b` gives both `a` and `a.b`."""
    names = []
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names


def collect_module_paths(source_directory: Path, entry_module: str) -> set[Path]:
    """Return the files needed to import `entry_module`, except crosscam/__init__.py: the client has its own."""
    paths: set[Path] = set()
    pending_modules = [entry_module]
    while pending_modules:
        module = pending_modules.pop()
        if not module.startswith("crosscam."):
            continue
        stem = source_directory.joinpath(*module.split("."))
        path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        if path.is_file() and path not in paths:
            paths.add(path)
            pending_modules += [module.rpartition(".")[0], *list_imported_modules(path)]
    return paths


class ClientModulesHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise ValueError("crosscam-client does not support --editable; use the full distribution for that")
        # An unpacked sdist has no ../pipeline, and holds the modules under crosscam_client/ already.
        if not Path(self.root, "PKG-INFO").exists():
            source_directory = Path(self.root).parent / "pipeline"
            paths = collect_module_paths(source_directory, "crosscam.client")
            if not paths:
                raise FileNotFoundError(f"crosscam/client.py is not in {source_directory}")
            for path in paths:
                build_data["force_include"][str(path)] = str("crosscam_client" / path.relative_to(source_directory))
