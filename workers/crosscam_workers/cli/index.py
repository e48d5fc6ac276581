"""`crosscam index`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from crosscam_workers.cli.output import JsonOption, create_progress_bar, print_report
from crosscam_workers.cli.site_options import DetectorOption, SiteDeviceOption, apply_overrides
from crosscam_workers.cli.storage_options import (
    ConfigOption,
    DataDirectoryOption,
    RedisUrlOption,
    SiteNameOption,
    resolve_site_storage,
)
from crosscam_workers.cli.times import parse_time


def index_files(
    paths: Annotated[list[Path], typer.Argument(help="Recordings, images, or directories of either.")],
    camera_name: Annotated[
        str | None,
        typer.Option("--camera", help="The camera name. Default: a recording's stem or an image's directory name."),
    ] = None,
    start_text: Annotated[
        str | None, typer.Option("--start", help="The capture time of the first frame, such as 2027-01-02T09:00.")
    ] = None,
    data_directory: DataDirectoryOption = None,
    redis_url: RedisUrlOption = None,
    config_path: ConfigOption = None,
    site_name: SiteNameOption = None,
    device_choice: SiteDeviceOption = None,
    detector_name: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add the people in recordings and images to the archive. Resumes after interruption and skips known files."""
    from crosscam.inference.device import choose_device
    from crosscam_workers.cli.reembedding import reembed_stale_crops
    from crosscam_workers.ingest.analysis.startup import count_saturating_cameras, get_shared_models, start_analyser
    from crosscam_workers.offline.indexing.discovery import find_input_files
    from crosscam_workers.offline.indexing.files import FileIndexer
    from crosscam_workers.offline.indexing.index_writer import IndexWriter
    from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
    from crosscam_workers.runtime.locks import lock_for_index
    from crosscam_workers.services.repeated_erasures import repeat_erasures

    storage = resolve_site_storage(data_directory, redis_url, config_path, site_name)
    input_files = find_input_files(paths, storage.directory)
    start_time = parse_time(start_text) if start_text else None
    with storage.open_redis(create=True) as redis_context, lock_for_index(storage.directory):
        site = apply_overrides(storage.load_site(redis_context), device_choice, detector_name)
        device = choose_device(site.device)
        recording_count = sum(not input_file.frame for input_file in input_files)
        concurrency = min(recording_count, count_saturating_cameras(device)) or 1
        with (
            start_analyser(site, device, concurrency) as analyser,
            WorkerHeartbeat(redis_context, "index", analyser.summary.embedder_tag) as heartbeat,
            storage.open_writable_archive(redis_context, site, keeps_cameras=True) as archive,
        ):
            heartbeat.report_state("active")
            reembed_stale_crops(archive, get_shared_models(site, analyser))
            timer_start = time.perf_counter()
            with create_progress_bar() as progress_bar:
                task = progress_bar.add_task("Indexing", total=len(input_files))
                index_writer = IndexWriter(redis_context, archive, analyser.summary.embedder_tag)
                indexer = FileIndexer(
                    index_writer, site, analyser, lambda file_count: progress_bar.advance(task, file_count)
                )
                try:
                    indexer.index_files(input_files, camera_name, start_time, concurrency)
                finally:
                    repeat_erasures(redis_context, archive, site, index_writer.erased_identities)
    counts = indexer.counts
    totals = {"appearances": index_writer.count_added_appearances(), "kept_days": site.archive.days}
    print_report({**counts, **totals, "seconds": round(time.perf_counter() - timer_start, 1)}, as_json)
    if counts["files_failed"]:
        raise typer.Exit(1)
