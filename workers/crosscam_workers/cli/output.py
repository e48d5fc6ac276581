"""Command output: results go to standard output, and everything else to standard error."""

import json
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column, Table


class DeviceChoice(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else on standard output.")]
DeviceOption = Annotated[DeviceChoice, typer.Option("--device", help="auto selects CUDA if it is available.")]

# Markup is disabled so that a label such as "[red]" is printed literally.
stdout_console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr_console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def create_progress_bar() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(*columns, console=stderr_console, refresh_per_second=2, disable=not stderr_console.is_terminal)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(str, row))
    stdout_console.print(table, soft_wrap=False)


def print_report(values: Mapping[str, object], as_json: bool) -> None:
    """Print `values` as one JSON object, or as one line per key."""
    if as_json:
        print(json.dumps(values))
    else:
        for key, value in values.items():
            stdout_console.print(f"{key}: {value}")
