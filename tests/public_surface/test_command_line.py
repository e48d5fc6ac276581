import enum
import re
import typing
from pathlib import Path

import typer.main

import crosscam
import crosscam_workers
from crosscam_workers.cli.main import app


def list_choices(annotation):
    if isinstance(annotation, enum.EnumType):
        return [member.value for member in annotation]
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)
    return [choice for argument in typing.get_args(annotation) for choice in list_choices(argument)]


def describe_command(command, path):
    yield path
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for parameter in command.params:
        is_argument = parameter in arguments
        labels = [f"argument {arguments.index(parameter) + 1}"] if is_argument else parameter.opts
        for label in [*labels, *parameter.secondary_opts]:
            traits = {
                "required": parameter.required,
                "switch": getattr(parameter, "is_flag", False),
                "repeatable": parameter.multiple or parameter.nargs == -1,
                parameter.envvar: parameter.envvar,
            }
            yield " ".join([path, label, *(f"({trait})" for trait, is_set in traits.items() if is_set)])
            yield from (f"{path} {label} = {choice}" for choice in list_choices(parameter.type_descriptor.annotation))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from describe_command(subcommand, f"{path} {name}")


def test_commands_flags_and_choices_match_snapshot(assert_snapshot):
    assert_snapshot("commands", describe_command(typer.main.get_command(app), "crosscam"))


def test_environment_variables_match_snapshot(assert_snapshot):
    paths = [path for package in (crosscam, crosscam_workers) for path in Path(package.__file__).parent.rglob("*.py")]
    names = [name for path in paths for name in re.findall(r'"(CROSSCAM_[A-Z_]+)"', path.read_text())]
    assert_snapshot("environment_variables", names)
