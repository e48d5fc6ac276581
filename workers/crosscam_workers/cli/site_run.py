"""The steps of `crosscam run` and `demo`: validate the outputs, run all roles, then export and print the results."""

import json
import logging
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path

import typer

from crosscam.config.site import Site
from crosscam.errors import CrosscamError
from crosscam.export.render import render_video
from crosscam.inference.device import choose_device
from crosscam.video.cameras import open_cameras
from crosscam.video.frame import FrameReader
from crosscam_workers.cli.combined_roles import RunOutcome, run_all_roles
from crosscam_workers.cli.output import stderr_console, stdout_console
from crosscam_workers.cli.run_display import RunDisplay, print_identity_intervals
from crosscam_workers.cli.server_options import ServerOptions
from crosscam_workers.ingest.analysis.startup import start_analyser
from crosscam_workers.ingest.role import IngestRole
from crosscam_workers.offline.exporting import append_export, lock_export_directory, write_export
from crosscam_workers.offline.results import RunResults
from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
from crosscam_workers.runtime.leader_election import wait_for_lease
from crosscam_workers.runtime.locks import lock_for_run
from crosscam_workers.runtime.redis_context import open_redis_context
from crosscam_workers.runtime.signals import set_event_on_signals
from crosscam_workers.runtime.site_file import SiteFile
from crosscam_workers.runtime.site_storage import SiteStorage

log = logging.getLogger("crosscam.run")
_INTERRUPTED_EXIT_CODE = 130


@dataclass(frozen=True)
class OutputOptions:
    export_directory: Path | None
    video_path: Path | None
    as_json: bool


def run_site(
    site: Site,
    config_path: Path | None,
    storage: SiteStorage,
    outputs: OutputOptions,
    servers: ServerOptions,
    apply_overrides: Callable[[Site], Site] = lambda site: site,
) -> None:
    """Process the cameras of `site` until they end or a signal arrives, and write `outputs`.

    If `storage` has no site file, only the cameras come from `site`, and all other settings are the stored ones.
    `apply_overrides` applies the command-line options to those settings.
    """
    device, stop, export_directory = choose_device(site.device), threading.Event(), outputs.export_directory
    log.info("Device: %s", device)
    readers = open_cameras(site.cameras, time.time)
    is_live = any(reader.is_live for reader in readers)
    _validate_outputs(site, readers, outputs)
    data_directory = storage.directory if is_live or storage.data_dir else None
    with ExitStack() as stack:
        if data_directory:
            stack.enter_context(lock_for_run(data_directory))
            redis_context = stack.enter_context(storage.open_redis(create=True))
        else:
            redis_context = stack.enter_context(open_redis_context(storage.redis_url, site.name, None))
        wait_for_lease(redis_context, "matcher")
        stored_site = storage.load_site(redis_context, is_role=True, reads_directory=bool(data_directory))
        site = apply_overrides(stored_site.model_copy(update={"cameras": site.cameras}))
        frame_sizes = [reader.size for reader in readers if reader.size]
        analyser = stack.enter_context(start_analyser(site, device, len(readers), frame_sizes, is_live=is_live))
        models = analyser.summary
        archive = stack.enter_context(storage.open_writable_archive(redis_context, site)) if data_directory else None
        log.info(
            f"Detector: {Path(site.detector.model).name} ({models.detector_precision}). "
            f"Decoder: {models.decoder}. Embedder: {models.embedder_tag} ({models.embedder_precision})."
            + (f" Archive: {data_directory}, for {site.archive.days:g} days." if data_directory else "")
        )
        if export_directory:
            stack.enter_context(lock_export_directory(export_directory, is_live))
        # A live run is unbounded, so it accumulates results only if they are exported.
        results = RunResults([reader.name for reader in readers]) if export_directory or not is_live else None
        stack.enter_context(set_event_on_signals(stop))
        with (
            RunDisplay(readers, results, show_events=is_live) as display,
            append_export(export_directory, results) if export_directory and results and is_live else nullcontext(),
        ):
            heartbeat = WorkerHeartbeat(redis_context, "ingest", models.embedder_tag)
            site_file = SiteFile(site, config_path if is_live else None)
            ingest = IngestRole(heartbeat, site_file, analyser, stop, display.on_frames)
            outcome = run_all_roles(ingest, None if is_live else readers, archive, servers, display.on_events)
        visit_intervals = results.list_visit_intervals() if results else {}
        is_complete = not (outcome.failure or (outcome.was_stopped and not is_live))
        summary = {
            "seconds": round(outcome.elapsed_seconds, 3),
            "footage_seconds": round(outcome.footage_seconds, 3),
            "complete": is_complete,
            "live": is_live,
            "device": device.kind,
            "dropped_frames": outcome.dropped_frame_counts,
            "damage": outcome.recording_problems,
            "identities": visit_intervals,
        }
        if results and export_directory:
            write_export(export_directory, results, summary)
        if outcome.failure:
            raise outcome.failure
    if outputs.video_path and results and not outcome.was_stopped:
        with display.show_render_progress() as on_progress:
            render_video(outputs.video_path, readers, results.read_labelled_boxes(), on_progress)
    if outputs.as_json:
        print(json.dumps(summary))
    else:
        print_identity_intervals(visit_intervals)
        _print_outcome(outcome, outputs)
    if not is_complete:
        stderr_console.print("Stopped before the end of the recordings.")
        raise typer.Exit(_INTERRUPTED_EXIT_CODE)


def _print_outcome(outcome: RunOutcome, outputs: OutputOptions) -> None:
    dropped_count = sum(outcome.dropped_frame_counts.values())
    stdout_console.print(
        f"{outcome.footage_seconds:.0f} s of footage in {outcome.elapsed_seconds:.1f} s"
        + (f"; {dropped_count} frames dropped under load." if dropped_count else ".")
    )
    if outputs.export_directory:
        stdout_console.print(f"Export: {outputs.export_directory}")
    if outputs.video_path and not outcome.was_stopped:
        stdout_console.print(f"Video: {outputs.video_path}")


def _validate_outputs(site: Site, readers: Sequence[FrameReader], outputs: OutputOptions) -> None:
    """Raise `CrosscamError` if an output cannot be written, before any time is spent on processing."""
    export_directory, video_path = outputs.export_directory, outputs.video_path
    if video_path:
        if any(reader.is_live for reader in readers):
            raise CrosscamError("--render decodes the sources a second time, so it needs recordings, not live cameras")
        if video_path.suffix.lower() != ".mp4" or video_path.is_dir():
            raise CrosscamError(f"--render expects the path of an .mp4 file, got {video_path}")
        source_paths = [Path(camera.source.address) for camera in site.cameras if camera.source.kind == "file"]
        if video_path.exists() and any(map(video_path.samefile, source_paths)):
            raise CrosscamError(f"--render would overwrite the recording {video_path}")
    for directory in filter(None, [export_directory and export_directory / "live", video_path and video_path.parent]):
        try:
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
        except OSError as error:
            raise CrosscamError(f"cannot write in {directory}: {error.strerror}") from None
