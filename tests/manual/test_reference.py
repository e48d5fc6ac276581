"""The command lines, site files and package tables of the manual, checked against the code without running them."""

import re
import shlex
import tomllib

import pytest
import typer
import yaml

from crosscam.config.site import Site
from crosscam.config.yaml_file import read_settings
from crosscam.training.recipe import Recipe
from crosscam_workers.cli.main import app
from manual.pages import PAGE_NAMES, ROOT, read_code_blocks, read_prose

EXAMPLE_CAMERAS = [{"source": f"{name}.mp4"} for name in ("door", "hall", "yard", "store")]
_INVOCATION = re.compile(r"(?:^|&& |/bin/|exec console )crosscam ((?:(?! && | # | \| | > ).)*)", re.MULTILINE)


def find_command_lines(code):
    """Return the arguments of each `crosscam` invocation in the shell text `code`."""
    return [shlex.split(arguments) for arguments in _INVOCATION.findall(code.replace("\\\n", " "))]


def resolve_command(arguments):
    """Return the command that `arguments` select, and the arguments that follow its name."""
    command = typer.main.get_command(app)
    while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, arguments


@pytest.mark.parametrize("page_name", PAGE_NAMES)
def test_command_lines_in_code_blocks_parse(page_name):
    for block in read_code_blocks(page_name, "sh", ""):
        for command_line in find_command_lines(block):
            command, arguments = resolve_command(command_line)
            command.make_context(command.name, arguments)


@pytest.mark.parametrize("page_name", PAGE_NAMES)
def test_inline_commands_and_options_exist(page_name):
    """Inline code may omit required arguments or use placeholders, so only the names are checked."""
    for span in re.findall(r"`([^`]+)`", read_prose(page_name)):
        for command_line in find_command_lines(span.replace("\n", " ")):
            command, arguments = resolve_command(command_line)
            options = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
            assert {argument for argument in arguments if argument.startswith("--")} <= {*options, "--help"}, span


def test_find_command_lines_handles_shell_syntax():
    code = "crosscam run a.mp4 && crosscam alerts  # comment\n/opt/bin/crosscam status \\\n  --json\nmake crosscam demo"
    assert find_command_lines(code) == [["run", "a.mp4"], ["alerts"], ["status", "--json"]]


@pytest.mark.parametrize("page_name", [name for name in PAGE_NAMES if read_code_blocks(name, "yaml")])
def test_yaml_blocks_are_valid_site_files_or_recipe_keys(page_name, tmp_path):
    for block in read_code_blocks(page_name, "yaml"):
        keys = yaml.safe_load(block).keys()
        if page_name == "docs/training.md" and keys <= Recipe.model_fields.keys():
            continue
        site_path = tmp_path / "site.yaml"
        site_path.write_text(block if "cameras" in keys else block + yaml.safe_dump({"cameras": EXAMPLE_CAMERAS}))
        read_settings(site_path, Site)


def test_architecture_lists_packages_in_layer_order():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    expected = [layer for contract in contracts if "containers" in contract for layer in contract["layers"]]
    packages_by_layer = {}
    for layer, package in re.findall(r"^\| (\d+) \| `(\w+)` \|", read_prose("docs/architecture.md"), re.MULTILINE):
        packages_by_layer.setdefault(layer, set()).add(package)
    assert list(packages_by_layer.values()) == [set(layer.split(" | ")) for layer in expected]


def test_readme_test_command_is_run_by_ci():
    assert re.search(r"^make test\b", read_code_blocks("README.md", "sh")[0], re.MULTILINE)
    assert "make test" in (ROOT / ".ci" / "run").read_text().splitlines()
