"""The entry point: registers the commands, and reports expected errors without a traceback."""

import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import crosscam
from crosscam.archive.errors import ArchiveError
from crosscam.common.extras import describe_missing_opencv_library
from crosscam.common.process_state import NO_TELEMETRY_VARIABLES
from crosscam.errors import CrosscamError
from crosscam_workers.cli import (
    alerts,
    bench,
    calibrate,
    demo,
    evaluate,
    forget,
    index,
    move_redis,
    reproduce,
    rerank,
    roles,
    run,
    search,
    status,
    train,
    train_appearance,
    train_dpml,
    watch,
)
from crosscam_workers.cli.logs import configure_logging
from crosscam_workers.runtime.signals import interrupt_on_sigterm

app = typer.Typer(
    help="Track people across cameras.", no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"crosscam {crosscam.__version__}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Declare the options that come before a command."""


def _register_commands(help_panel: str, **commands: Callable[..., None]) -> None:
    """Register each function under its keyword, which is the public name of the command."""
    for name, function in commands.items():
        app.command(name, rich_help_panel=help_panel)(function)


_register_commands(
    "Tracking", demo=demo.run_demo, run=run.run_pipeline, calibrate=calibrate.run_calibration, bench=bench.run_benchmark
)
_register_commands(
    "Search and alerts", search=search.search_archive, index=index.index_files, alerts=alerts.print_alerts
)
_register_commands(
    "Operations",
    ingest=roles.run_ingest,
    matcher=roles.run_matcher,
    console=roles.run_console,
    status=status.print_status,
    forget=forget.erase_person,
)
_register_commands(
    "Models", rerank=rerank.rerank_features, eval=evaluate.evaluate_dataset, reproduce=reproduce.reproduce_table
)
app.command("move-redis", rich_help_panel="Operations")(move_redis.move_redis)
app.add_typer(watch.app, name="watch", rich_help_panel="Search and alerts")
training_app = typer.Typer(
    help="Train the pose network, the embedder, the patch model or the appearance model.", no_args_is_help=True
)
app.add_typer(training_app, name="train", rich_help_panel="Models")
training_app.command("pose")(train.train_pose_network)
training_app.command("pse")(train.train_pse_network)
training_app.command("dpml")(train_dpml.train_patch_model)
training_app.command("appearance")(train_appearance.train_appearance_model)


def main() -> None:
    os.umask(0o077)  # almost every output file contains personal data
    os.environ.update(NO_TELEMETRY_VARIABLES)  # inherited by child processes, whichever libraries they import
    configure_logging()
    interrupt_on_sigterm()
    try:
        app()
    except CrosscamError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except ArchiveError as error:
        message = f"cannot use the archive: {error}"
    except ImportError as error:
        if not (message := describe_missing_opencv_library(error)):
            raise
    logging.getLogger("crosscam").error("error: %s", message)
    sys.exit(1)
