"""The wheels of the full distribution and of crosscam-client, built without isolation."""

import ctypes
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from crosscam.common.extras import EXTRA_MODULES, describe_missing_opencv_library, require_extra
from crosscam.errors import CrosscamError

ROOT = Path(__file__).parents[1]
STANDARD_OPENCV = {"opencv-python", "ultralytics"}
HEADLESS_OPENCV = {"opencv-python-headless", "ultralytics-opencv-headless"}
TRANSFORMERS_MODULES = ["crosscam.detection.detr", "crosscam.networks.dinov2_small"]
"""Their callers check for the `transformers` extra before importing them."""


def build_distribution(project_directory, output_directory, target="wheel", opencv_variant="standard"):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", output_directory]
    subprocess.run(command, cwd=project_directory, env=os.environ | {"CROSSCAM_OPENCV": opencv_variant}, check=True)
    (path,) = output_directory.iterdir()
    return path


def list_wheel_files(wheel_path):
    with zipfile.ZipFile(wheel_path) as wheel:
        return {name for name in wheel.namelist() if ".dist-info/" not in name}


def read_metadata(wheel_path):
    return PathDistribution(next(path for path in zipfile.Path(wheel_path).iterdir() if path.suffix == ".dist-info"))


def list_required_names(wheel_path, extra=""):
    requirements = map(Requirement, read_metadata(wheel_path).requires)
    return {item.name for item in requirements if not item.marker or item.marker.evaluate({"extra": extra})}


@pytest.fixture(scope="module")
def full_wheel(tmp_path_factory):
    return build_distribution(ROOT, tmp_path_factory.mktemp("full"))


@pytest.fixture(scope="module")
def client_wheel(tmp_path_factory):
    return build_distribution(ROOT / "client", tmp_path_factory.mktemp("client"))


def test_full_wheel_contains_exactly_the_package_files(full_wheel):
    expected = {
        path.relative_to(ROOT / directory).as_posix()
        for directory in ("pipeline", "workers")
        for path in (ROOT / directory).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {"crosscam/shipped/pse.safetensors", "crosscam_workers/console/static/index.html"} < expected
    assert list_wheel_files(full_wheel) == expected
    assert [script.name for script in read_metadata(full_wheel).entry_points] == ["crosscam"]


def test_full_wheel_requires_one_opencv_variant(full_wheel, tmp_path):
    headless_wheel = build_distribution(ROOT, tmp_path, opencv_variant="headless")
    assert list_required_names(full_wheel) - list_required_names(headless_wheel) == STANDARD_OPENCV
    assert list_required_names(headless_wheel) - list_required_names(full_wheel) == HEADLESS_OPENCV


@pytest.mark.parametrize(
    ("platform", "missing_library", "override", "expected"),
    [
        ("linux", None, "", "standard"),
        ("linux", "libGL.so.1", "", "headless"),
        ("linux", "libglib-2.0.so.0", "", "headless"),
        ("darwin", "libGL.so.1", "", "standard"),
        ("linux", None, "headless", "headless"),
    ],
)
def test_opencv_variant_follows_system_libraries(platform, missing_library, override, expected, monkeypatch):
    def load_library(name):
        if name == missing_library:
            raise OSError(name)

    select_opencv_variant = runpy.run_path(str(ROOT / "hatch_build.py"))["select_opencv_variant"]
    monkeypatch.setattr(ctypes, "CDLL", load_library)
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setenv("CROSSCAM_OPENCV", override)
    assert select_opencv_variant() == expected


def test_source_does_not_name_an_opencv_variant():
    """Only one variant is installed for the tests, so a lookup by distribution name would fail only for users."""
    paths = [*ROOT.glob("pipeline/**/*.py"), *ROOT.glob("workers/**/*.py")]
    pattern = re.compile(r'(distribution|version|metadata|files)\("(opencv|ultralytics)')
    assert [path.name for path in paths if pattern.search(path.read_text())] == []


def test_each_extra_provides_its_modules(full_wheel):
    assert set(read_metadata(full_wheel).metadata.get_all("Provides-Extra")) == {*EXTRA_MODULES, "dev"}
    for extra, modules in EXTRA_MODULES.items():
        added_names = list_required_names(full_wheel, extra) - list_required_names(full_wheel)
        assert {name.removesuffix("-gpu").replace("-", "_") for name in added_names} == set(modules)


def test_every_module_imports_without_extras():
    optional_modules = sorted({module for modules in EXTRA_MODULES.values() for module in modules})
    program = f"""
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys({optional_modules}))
for package in map(importlib.import_module, ("crosscam", "crosscam_workers")):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        try:
            importlib.import_module(module.name)
        except ModuleNotFoundError:
            print(module.name)
"""
    failed_modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert [name for name in failed_modules if name.startswith("crosscam")] == TRANSFORMERS_MODULES


@pytest.mark.parametrize(("extra", "module"), [(extra, modules[-1]) for extra, modules in EXTRA_MODULES.items()])
def test_missing_extra_error_names_the_install_command(extra, module, monkeypatch):
    require_extra(extra, "a feature")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(CrosscamError, match=rf"a feature requires .* -m pip install 'crosscam\[{extra}\]'"):
        require_extra(extra, "a feature")


def test_missing_opencv_library_error_names_the_remedies():
    message = describe_missing_opencv_library(ImportError("libGL.so.1: cannot open shared object file"))
    assert "libgl1" in message
    assert "CROSSCAM_OPENCV=headless" in message
    assert not describe_missing_opencv_library(ImportError("No module named 'torch'"))


def test_client_wheel_matches_full_wheel_and_shares_no_file(client_wheel, full_wheel):
    assert not list_wheel_files(client_wheel) & list_wheel_files(full_wheel)
    client, full = read_metadata(client_wheel), read_metadata(full_wheel)
    assert client.version == full.version
    (redis_requirement,) = client.requires
    assert redis_requirement.replace("redis", "redis[hiredis]") in full.requires


def test_client_wheel_reads_alerts_with_redis_as_its_only_dependency(client_wheel, redis_url, tmp_path):
    with zipfile.ZipFile(client_wheel) as wheel:
        wheel.extractall(tmp_path)
    for name in {"redis", "async_timeout"} & sys.modules.keys():  # redis-py needs the second before Python 3.11.3
        (tmp_path / name).symlink_to(Path(sys.modules[name].__file__).parent)
    alert = {"version": 1, "id": "a", "rule": "r", "when": "enters", "camera": "door", "time": 1, "confidence": 1}
    program = f"""
import site
site.addsitedir({str(tmp_path)!r})
import redis
from crosscam.client import Subscription
fields = {{"sequence": 1, "json": {json.dumps(alert | {"crop_jpeg": None, "sequence": 1})!r}}}
redis.from_url({redis_url!r}).xadd("crosscam:{{site}}:alerts", fields)
with Subscription({redis_url!r}, "test") as subscription:
    (alert,) = subscription.poll()
    subscription.acknowledge(alert)
print(alert.camera)
"""
    assert subprocess.check_output([sys.executable, "-I", "-S", "-c", program], text=True) == "door\n"


def test_client_sdist_builds_the_same_wheel(client_wheel, tmp_path):
    shutil.unpack_archive(build_distribution(ROOT / "client", tmp_path / "sdist", "sdist"), tmp_path / "source")
    (project_directory,) = (tmp_path / "source").iterdir()
    assert list_wheel_files(build_distribution(project_directory, tmp_path / "wheel")) == list_wheel_files(client_wheel)
