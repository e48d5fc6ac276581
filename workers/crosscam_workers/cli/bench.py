"""`crosscam bench`."""

import json
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from crosscam_workers.cli.output import JsonOption, print_table, stderr_console, stdout_console
from crosscam_workers.cli.site_options import (
    DetectorOption,
    SiteDeviceOption,
    SiteFileOption,
    SourcesArgument,
    load_site,
)
from crosscam_workers.cli.times import check_seconds


def run_benchmark(
    sources: SourcesArgument = None,
    config_path: SiteFileOption = None,
    seconds: Annotated[
        float, typer.Option("--seconds", min=1, callback=check_seconds, help="Seconds of video to process per camera.")
    ] = 30,
    device_choice: SiteDeviceOption = None,
    detector_name: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure how many cameras this machine can process in real time. Without sources, the demo scene is used."""
    from crosscam.inference.device import choose_device
    from crosscam_workers.offline.bench import measure_throughput, replicate_cameras
    from crosscam_workers.offline.demo.scene import write_demo_videos

    with tempfile.TemporaryDirectory() as directory:
        if not sources and not config_path:
            stderr_console.print("Using the low-resolution demo scene. Pass your own video for capacity planning.")
            sources = [str(path) for path in write_demo_videos(Path(directory), min(seconds, 18))]
        site = load_site(sources, config_path, device_choice, detector_name)
        device = choose_device(site.device)
        stderr_console.print(f"Device: {device}")
        result = measure_throughput(replicate_cameras(site, device), device, seconds)
    if as_json:
        print(json.dumps(result.to_dict() | {"device": device.kind}))
        return
    total_seconds = sum(result.stages.values())
    stages = sorted(result.stages.items(), key=lambda row: -row[1])
    print_table(
        ("Stage", "Seconds", "Fraction"),
        ((name, f"{stage_seconds:.2f}", f"{stage_seconds / total_seconds:.0%}") for name, stage_seconds in stages),
    )
    stdout_console.print(
        f"{result.cameras:g} cameras in real time{', estimated from the CPU time' if result.estimated else ''}: "
        f"{result.footage_seconds:.0f} s of footage in {result.seconds:.1f} s."
    )
