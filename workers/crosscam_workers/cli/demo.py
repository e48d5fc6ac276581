"""`crosscam demo`."""

import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from crosscam.common.files import create_private_directory
from crosscam.errors import CrosscamError
from crosscam_workers.cli.output import DeviceChoice, DeviceOption, JsonOption, stderr_console


def run_demo(
    output_directory: Annotated[
        Path, typer.Option("--out", help="The output directory for the synthetic recordings and the results.")
    ] = Path("crosscam-demo"),
    device_choice: DeviceOption = DeviceChoice.auto,
    as_json: JsonOption = False,
) -> None:
    """Run the whole pipeline on a synthetic scene with four people and three cameras."""
    from crosscam.config.site import DETR_MODEL_NAME, DetectorSettings, Site
    from crosscam.config.yaml_file import validate_settings
    from crosscam.detection.models import DetectorUnavailableError, resolve_detector_model
    from crosscam_workers.cli.server_options import ServerOptions
    from crosscam_workers.cli.site_run import OutputOptions, run_site
    from crosscam_workers.offline.demo.scene import write_demo_videos
    from crosscam_workers.runtime.locks import lock_for_writing
    from crosscam_workers.runtime.site_storage import SiteStorage

    stderr_console.print("The scene is synthetic, generated from one photograph. It does not measure accuracy.")
    detector_name = DetectorSettings().model
    try:
        resolve_detector_model(detector_name)
    except DetectorUnavailableError:
        stderr_console.print(
            f"{detector_name} is not in CROSSCAM_MODELS and cannot be downloaded; using the slower {DETR_MODEL_NAME}."
        )
        detector_name = DETR_MODEL_NAME
    cameras = [{"source": path} for path in write_demo_videos(output_directory / "cameras")]
    site = validate_settings(
        {"cameras": cameras, "device": device_choice.value, "detector": {"model": detector_name}}, Site, "demo"
    )
    data_directory = output_directory / "data"
    marker_path = data_directory / "made-by-the-demo"
    if marker_path.exists():
        with lock_for_writing(data_directory, conflict=f"a command that uses {data_directory}"):
            shutil.rmtree(data_directory)
    elif data_directory.exists():
        raise CrosscamError(f"{data_directory} exists and was not created by the demo: choose another --out")
    create_private_directory(data_directory)
    marker_path.touch()
    storage = SiteStorage(data_directory, None, site)
    outputs = OutputOptions(output_directory / "export", output_directory / "demo.mp4", as_json)
    run_site(site, None, storage, outputs, ServerOptions())
    stderr_console.print(f"Browse the results with: crosscam console --data-dir {shlex.quote(str(data_directory))}")
