"""`crosscam calibrate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from crosscam_workers.cli.output import JsonOption, stderr_console, stdout_console
from crosscam_workers.cli.site_options import (
    DetectorOption,
    SiteDeviceOption,
    SiteFileOption,
    SourcesArgument,
    load_site,
)
from crosscam_workers.cli.times import check_seconds


def run_calibration(
    sources: SourcesArgument = None,
    config_path: SiteFileOption = None,
    output_directory: Annotated[Path, typer.Option("--out", help="The output directory.")] = Path("calibration"),
    seconds: Annotated[
        float, typer.Option("--seconds", min=1, callback=check_seconds, help="Seconds of video to process per camera.")
    ] = 600,
    device_choice: SiteDeviceOption = None,
    detector_name: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fit INT8 ranges, per-camera statistics and the patch model to a site's video, without labels."""
    site = load_site(sources, config_path, device_choice, detector_name)

    import yaml

    from crosscam.inference.device import choose_device
    from crosscam_workers.offline.calibration.site import calibrate_site

    device = choose_device(site.device)
    stderr_console.print(f"Device: {device}")
    report = calibrate_site(site, device, seconds, output_directory)
    if as_json:
        print(json.dumps(report))
    else:
        stdout_console.print(yaml.safe_dump(report, sort_keys=False, allow_unicode=True))
        quoted_path = json.dumps(str(output_directory.resolve()))
        stdout_console.print(f"To use it, add to the site file:\ncalibration: {quoted_path}")
