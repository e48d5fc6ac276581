"""Install the oldest version of each dependency that pyproject.toml allows, and run the tests with them.

Usage: python scripts/check_lower_bounds.py VENV_DIRECTORY [PYTEST_ARGUMENT...]
Run it with the oldest supported Python, in an environment that has hatchling (`make install` creates one).
It downloads about 3 GB; an existing VENV_DIRECTORY is reused.
"""

import runpy
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def list_runtime_requirements() -> list[str]:
    """Return the requirements of a plain installation on this machine, and those of every extra but `dev`."""
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    hook_config = pyproject["tool"]["hatch"]["metadata"]["hooks"]["custom"]
    extras = pyproject["project"]["optional-dependencies"]
    opencv_variant = runpy.run_path(str(ROOT / "hatch_build.py"))["select_opencv_variant"]()
    optional = [requirement for name, requirements in extras.items() if name != "dev" for requirement in requirements]
    return [*hook_config["dependencies"], *hook_config["opencv"][opencv_variant], *optional]


def pin_lower_bounds(requirements: list[str]) -> list[str]:
    if unbounded := [requirement for requirement in requirements if "=" not in requirement.partition(";")[0]]:
        raise SystemExit(f"pyproject.toml gives no lower bound for {', '.join(unbounded)}")
    return [requirement.replace(">=", "==", 1) for requirement in requirements]


def main() -> int:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    venv_directory, pytest_arguments = Path(sys.argv[1]).absolute(), sys.argv[2:]
    pins = pin_lower_bounds(list_runtime_requirements())
    venv.create(venv_directory, with_pip=True)
    python = str(venv_directory / "bin" / "python")
    install = [python, "-m", "pip", "install", "--prefer-binary", "--editable", ".[dev]", *pins]
    return subprocess.call(install, cwd=ROOT) or subprocess.call([python, "-m", "pytest", *pytest_arguments], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
