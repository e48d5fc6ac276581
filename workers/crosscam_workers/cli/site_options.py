"""The options that define a site on the command line: either camera sources or a site file, and overrides."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crosscam.errors import CrosscamError
from crosscam_workers.cli.output import DeviceChoice

if TYPE_CHECKING:
    from crosscam.config.site import Site

SourcesArgument = Annotated[
    list[str] | None, typer.Argument(help="Video files, image directories, RTSP or HTTP URLs, or capture devices.")
]
SiteFileOption = Annotated[Path | None, typer.Option("--config", help="A site file, instead of the sources.")]
SiteDeviceOption = Annotated[
    DeviceChoice | None, typer.Option("--device", help="By default, every usable GPU is used, or else the CPU.")
]
DetectorOption = Annotated[
    str | None,
    typer.Option(
        "--detector", help="A YOLO model (.pt or .onnx), facebook/detr-resnet-50, or a MOTChallenge detections file."
    ),
]


def load_site(
    sources: list[str] | None, config_path: Path | None, device_choice: DeviceChoice | None, detector_name: str | None
) -> "Site":
    from crosscam.config.site import Site
    from crosscam.config.yaml_file import read_settings, validate_settings

    if config_path and not sources:
        site = read_settings(config_path, Site)
    elif sources and not config_path:
        site = validate_settings({"cameras": [{"source": source} for source in sources]}, Site, "sources")
    else:
        raise CrosscamError("give either sources or --config")
    return apply_overrides(site, device_choice, detector_name)


def apply_overrides(site: "Site", device_choice: DeviceChoice | None, detector_name: str | None) -> "Site":
    """Return a copy of `site` with the values of `--device` and `--detector`, where they are given."""
    from crosscam.config.site import DETR_MODEL_NAME

    overrides: dict[str, Any] = {"device": device_choice.value} if device_choice else {}
    if detector_name:
        is_path = detector_name != DETR_MODEL_NAME and Path(detector_name).exists()
        model = str(Path(detector_name).absolute()) if is_path else detector_name
        overrides["detector"] = site.detector.model_copy(update={"model": model})
    return site.model_copy(update=overrides)
