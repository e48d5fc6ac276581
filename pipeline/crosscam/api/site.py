"""A site's settings for a caller who supplies the frames."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from crosscam.api.errors import ArgumentTypeError
from crosscam.config.site import CameraSettings, Site
from crosscam.config.yaml_file import read_settings, validate_settings

SiteInput = Site | Mapping[str, Any] | str | os.PathLike[str]


class _SiteWithoutSources(Site):
    """The list of cameras is optional, and a camera that has a name needs no source."""

    cameras: list[CameraSettings] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _add_sources(cls, content: Any) -> Any:
        if not (isinstance(content, dict) and isinstance(content.get("cameras"), list)):
            return content
        cameras = [
            {"source": "-"} | camera if isinstance(camera, dict) and "name" in camera else camera
            for camera in content["cameras"]
        ]
        return content | {"cameras": cameras}


def load_site(site: SiteInput | None) -> Site:
    if isinstance(site, Site):
        return site
    if isinstance(site, str | os.PathLike):
        return read_settings(Path(site), _SiteWithoutSources)
    if site is None or isinstance(site, Mapping):
        return validate_settings(dict(site or {}), _SiteWithoutSources, "site")
    raise ArgumentTypeError(f"site must be the path of a site file or a dictionary, got {type(site).__name__}")
