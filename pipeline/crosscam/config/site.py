"""The schema of the site file. Each threshold is defined once, here, with the trade-off of raising it."""

import itertools
import json
import re
import unicodedata
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from crosscam.common.timestamps import parse_timestamp
from crosscam.config.migration import check_removed_keys, parse_stored_settings
from crosscam.config.source import MAX_NAME_BYTES, Source
from crosscam.config.yaml_file import RelativePath, Settings, validate_settings

DETR_MODEL_NAME = "facebook/detr-resnet-50"

UnitInterval = Annotated[float, Field(ge=0, le=1)]
Zone = Annotated[list[tuple[UnitInterval, UnitInterval]], Field(min_length=3)]


def _validate_camera_name(name: str) -> str:
    if not name.strip(". ") or len(name.encode()) > MAX_NAME_BYTES or re.search(r"[/\\\x00-\x1f\x7f]", name):
        raise ValueError(f"expected a file name of 1 to {MAX_NAME_BYTES} bytes, without slashes or control characters")
    return name


def _parse_source(value: object, info: ValidationInfo) -> Source:
    if not isinstance(value, str | Path) or not str(value).strip():
        raise ValueError("expected a file, a directory, a URL or a device")
    return Source.parse(str(value), info.context or Path())


def _parse_start(value: object) -> datetime:
    return datetime.fromtimestamp(parse_timestamp(value), UTC)


def _resolve_detector_model(model: str, info: ValidationInfo) -> str:
    path = (info.context or Path()) / Path(model).expanduser()
    return str(path.absolute()) if model not in (DETR_MODEL_NAME, "") and path.exists() else model


def _fold_name(name: str) -> str:
    """Remove the differences that some file systems ignore: letter case and Unicode normalisation form."""
    return unicodedata.normalize("NFC", name).casefold()


class CameraSettings(Settings):
    source: Annotated[Source, BeforeValidator(_parse_source)]
    """A video file, a directory of images, an RTSP or HTTP(S) URL, or a device such as /dev/video0."""
    name: Annotated[str, AfterValidator(_validate_camera_name)] | None = None
    """The camera's unique name. Defaults to the file's stem, the directory's name, or the URL's host and path."""
    start: Annotated[datetime, BeforeValidator(_parse_start)] | None = None
    """The capture time of a recording's first frame, with a UTC offset. Defaults to the earliest `start` of the other
    cameras, or to 0."""
    fps: float | None = Field(None, ge=1e-6, le=10_000)
    """The frame rate of a video file without timestamps, such as raw H.265 or MJPEG. Defaults to the rate in the
    stream. Raising it above the true rate shortens all durations, and fewer frames are analysed."""
    folder_fps: float = Field(5.0, ge=1e-6, le=10_000)
    """The frame rate at which a directory's images were captured. Raising it above the true rate shortens all
    durations, and fewer images are analysed."""
    clock_offset: float = Field(0.0, ge=-4e9, le=4e9)
    """Seconds added to this camera's capture times, at most 300 in either direction for a live camera. Raising it moves
    its events later relative to other cameras. Use a negative value for a fast clock or a delayed stream."""
    ignore: tuple[Zone, ...] = ()
    """Polygons of [x, y] points, as fractions of the frame's width and height. A person whose feet are inside one is
    not tracked. Larger polygons remove more false detections and miss more people."""

    @model_validator(mode="after")
    def _check_directory_fps(self) -> Self:
        if self.source.is_directory and self.fps and "folder_fps" not in self.model_fields_set:
            raise ValueError("`fps` does not apply to a directory of images: set their frame rate with `folder_fps`")
        return self

    @property
    def label(self) -> str:
        return self.name or self.source.default_name

    def dump_without_source(self) -> dict[str, object]:
        """Return the settings that apply to any footage of this camera, with its name in place of its address."""
        stored = self.model_dump(mode="json", exclude={"source", "start"}, exclude_defaults=True)
        return stored | {"name": self.label, "source": "-"}


class DetectorSettings(Settings):
    model: Annotated[str, AfterValidator(_resolve_detector_model)] = "yolo26n.pt"
    """A YOLO model (.pt or .onnx), `facebook/detr-resnet-50`, or a MOTChallenge detections file or directory."""
    size: int = Field(640, ge=64, le=4096)
    """The longer side of the detector's input, in pixels. Raising it detects smaller people, at a cost that grows with
    its square."""
    fps: float = Field(5.0, gt=0)
    """The number of frames analysed per second and camera. Raising it reduces identity switches where people cross, but
    the machine serves fewer cameras."""
    min_score: float = Field(0.1, gt=0, lt=1)
    """The minimum confidence of a detection. Raising it stops tracks from drifting onto the background, but loses
    partly occluded people."""
    quantise: bool = True
    """Whether to run in INT8 on a CPU, which is faster than FP32 and slightly less accurate. It applies to the default
    model and to one that `crosscam calibrate` has measured."""


class TrackerSettings(Settings):
    start_score: float = Field(0.4, gt=0, lt=1)
    """The minimum confidence of a detection that starts a track. Raising it gives fewer false tracks, but tracks start
    later or not at all."""
    min_overlap: float = Field(0.3, gt=0, lt=1)
    """The minimum intersection over union (IoU) of a detection and a track's predicted box. Raising it gives fewer
    identity switches, but more fragmented tracks."""
    confirm_seconds: float = Field(0.15, ge=0)
    """The time for which a new track must be detected before it is reported. Raising it gives fewer false tracks, but
    delays events."""
    lost_seconds: float = Field(1.5, gt=0)
    """The time for which a track is kept without a detection. Raising it continues tracks through longer occlusions,
    but causes more identity switches."""


class CropSettings(Settings):
    interval_seconds: float = Field(0.6, gt=0)
    """The initial interval between a track's crops, which grows with the track's age. Raising it computes fewer
    embeddings, but delays cross-camera links."""
    max_covered: float = Field(0.25, ge=0, le=1)
    """The maximum fraction of a box that other boxes may occlude in a crop. Raising it gives more crops, but they
    contain more of other people."""


class EmbedderSettings(Settings):
    model: RelativePath | None = None
    """A .safetensors file from `crosscam train pse`, or an .onnx model. Defaults to the bundled weights."""
    patch_model: RelativePath | None = None
    """The output of `crosscam train dpml` for this embedder. The bundled weights have a bundled patch model."""
    patches: bool = True
    """Whether to use the patch model (DPML). Without it, observations and the archive are smaller, but similar people
    are told apart slightly less well."""
    appearance_model: RelativePath | None = None
    """The output of `crosscam train appearance` for this embedder. Defaults to that of the bundled weights."""
    quantise: bool = True
    """Whether to run in INT8 on a CPU, which is faster than FP32 and slightly less accurate. It applies to the default
    model and to one that `crosscam calibrate` has measured."""


class MatcherSettings(Settings):
    link_probability: float = Field(0.75, gt=0, lt=1)
    """The probability of showing one person that two tracklets or identities need to be linked. Raising it gives fewer
    false merges, but splits more people into several identities."""
    gallery_seconds: float = Field(3600, gt=0)
    """The time for which an absent person keeps their identity. Raising it re-identifies people after longer absences,
    but uses more memory and retains personal data longer."""
    gallery_size: int | None = Field(None, ge=2)
    """The maximum number of tracklets in the gallery, unlimited by default. The oldest are evicted first, even before
    `gallery_seconds`. Raising it evicts fewer, but uses more memory."""
    pass_seconds: float = Field(1.0, gt=0)
    """The capture time between reclustering runs. Raising it uses less CPU time, but corrects wrong links later."""
    event_seconds: float = Field(86_400, ge=1)
    """The time for which events and alerts stay in Redis, whether or not they were read. Raising it lets subscribers
    recover from longer outages, but uses more memory and retains personal data longer."""


class ArchiveSettings(Settings):
    days: float = Field(7, gt=0, le=3650)
    """The number of days for which a stored appearance is searchable. Raising it extends the search history, but uses
    more disk space and retains personal data longer."""
    max_gigabytes: float | None = Field(None, gt=0, le=1e6)
    """The archive size above which the oldest appearances are deleted early. Defaults to 80% of the space on its disk.
    Raising it keeps more history, but leaves less free disk space."""


class AlertSettings(Settings):
    watch_probability: float = Field(0.5, gt=0, lt=1)
    """The probability that a watchlist alert or a likely search match needs. Raising it gives fewer false alerts, but
    misses more people."""
    visit_gap_seconds: float = Field(30, gt=0)
    """The absence after which a person's return is a new visit. Raising it gives fewer repeated alerts, but a quick
    return raises none."""


class Rule(Settings):
    when: Literal["watched", "enters", "stays", "moves", "silent"]
    """The condition that raises the alert."""
    name: str | None = Field(None, min_length=1, max_length=200)
    """The rule's unique name, which its alerts carry. Defaults to `when`."""
    cameras: tuple[str, ...] = ()
    """The cameras to which the rule applies. Defaults to all."""
    zone: Zone | None = None
    """A polygon of [x, y] points, as fractions of one camera's width and height, that must contain the person's
    feet."""
    seconds: float | None = Field(None, gt=0)
    """For `stays` and `silent`, the minimum duration: raising it gives fewer and later alerts. For `moves`, the maximum
    transition time: raising it detects slower transitions, but also unrelated later visits."""
    origins: tuple[str, ...] = Field((), alias="from")
    """For `moves`, the cameras in which the person was seen earlier."""
    to: tuple[str, ...] = ()
    """For `moves`, the cameras in which the person then appears."""

    @property
    def label(self) -> str:
        return self.name or self.when

    def applies_to_camera(self, camera: str) -> bool:
        return camera in (self.to or self.cameras or (camera,))

    @model_validator(mode="after")
    def _check_rule_keys(self) -> Self:
        required_keys, optional_keys = _REQUIRED_RULE_KEYS[self.when], _OPTIONAL_RULE_KEYS[self.when]
        values = self.model_dump(by_alias=True, exclude={"when", "name"})
        given_keys = {key for key, value in values.items() if value}
        if missing_keys := sorted(required_keys - given_keys):
            raise ValueError(f"a rule with `when: {self.when}` requires `{missing_keys[0]}`")
        if extra_keys := sorted(given_keys - required_keys - optional_keys):
            raise ValueError(f"a rule with `when: {self.when}` does not accept `{extra_keys[0]}`")
        if self.zone and len(self.cameras) != 1:
            raise ValueError(f"a rule with a `zone` requires exactly one entry in `cameras`, got {len(self.cameras)}")
        return self


_REQUIRED_RULE_KEYS: dict[str, set[str]] = {
    "watched": set(),
    "enters": set(),
    "stays": {"seconds"},
    "moves": {"from", "to"},
    "silent": {"seconds"},
}
_OPTIONAL_RULE_KEYS = {
    "watched": {"cameras"},
    "enters": {"cameras", "zone"},
    "stays": {"cameras", "zone"},
    "moves": {"seconds"},
    "silent": {"cameras"},
}


class DisjointCameraGroup(Settings):
    cameras: list[str] = Field(min_length=2)
    """Cameras that never see one person at the same time."""
    walk_seconds: float = Field(0, ge=0)
    """The minimum transition time between any two of these cameras. Raising it excludes more false links, but a person
    who moves faster gets a second identity."""


class Site(Settings):
    cameras: list[CameraSettings] = Field(min_length=1)
    """The site's cameras."""
    name: str = Field("site", pattern=r"^[^{}\x00-\x1f]{1,64}$")
    """The namespace of this site's Redis keys. Sites that share a Redis server need different names."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`cpu`, `cuda`, or `auto`, which uses every GPU that torch supports and otherwise the CPU."""
    processes: int | None = Field(None, ge=1, le=256)
    """The number of processes that decode and analyse the cameras. By default it depends on the cameras, cores and
    GPUs. Raising it uses more cores, but each process loads its own copy of the models."""
    overlapping: tuple[Annotated[list[str], Field(min_length=2)], ...] = ()
    """Groups of cameras whose fields of view overlap. By default they are learnt from confident links."""
    apart: tuple[DisjointCameraGroup, ...] = ()
    """Groups of cameras whose fields of view are disjoint."""
    calibration: RelativePath | None = None
    """A directory written by `crosscam calibrate`."""
    rules: tuple[Rule, ...] = ()
    """The alert rules. Without a `watched` rule, the watchlist applies to every camera."""
    detector: DetectorSettings = DetectorSettings()
    """Person detection."""
    tracker: TrackerSettings = TrackerSettings()
    """Single-camera tracking."""
    crops: CropSettings = CropSettings()
    """Selection of the crops to embed."""
    embedder: EmbedderSettings = EmbedderSettings()
    """The re-identification models."""
    matcher: MatcherSettings = MatcherSettings()
    """Cross-camera association."""
    alerts: AlertSettings = AlertSettings()
    """Alert thresholds."""
    archive: ArchiveSettings = ArchiveSettings()
    """Retention limits of the archive."""

    def to_stored_json(self) -> str:
        """Serialise the site for `from_stored_json`, without the cameras' sources, which may contain passwords."""
        stored = self.model_dump(
            mode="json", by_alias=True, exclude={"cameras", "device", "processes"}, exclude_defaults=True
        )
        return json.dumps(stored | {"cameras": [camera.dump_without_source() for camera in self.cameras]})

    @classmethod
    def from_stored_json(cls, stored: str | bytes) -> "Site":
        """Parse `stored`. Its rules may name absent cameras, because a run without a site file inherits them."""
        validated = validate_settings(parse_stored_settings(stored), _StoredSite, "the stored settings")
        return cls.model_construct(validated.model_fields_set, **dict(validated))

    @model_validator(mode="before")
    @classmethod
    def _check_removed_keys(cls, sections: object) -> object:
        check_removed_keys(sections)
        return sections

    @model_validator(mode="after")
    def _check_unique_camera_names(self) -> Self:
        # Names are file names in the export, where one of two equivalent names would overwrite the other.
        counts = Counter(_fold_name(camera.label) for camera in self.cameras)
        duplicates = [camera for camera in self.cameras if counts[_fold_name(camera.label)] > 1]
        if duplicates:
            sources = " and ".join(str(camera.source) for camera in duplicates[:2])
            raise ValueError(
                f"two cameras are named '{duplicates[0].label}' ({sources}): give each a unique `name` in a site file"
            )
        return self

    @model_validator(mode="after")
    def _check_unique_rule_names(self) -> Self:
        counts = Counter(rule.label for rule in self.rules)
        if duplicates := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"two rules are named '{duplicates[0]}': give each a unique `name`")
        return self

    @model_validator(mode="after")
    def _check_camera_references(self) -> Self:
        names = [camera.label for camera in self.cameras]
        rule_groups = [(*rule.cameras, *rule.origins, *rule.to) for rule in self.rules]
        for group in (*self.overlapping, *(apart.cameras for apart in self.apart), *rule_groups):
            if unknown_names := [name for name in group if name not in names]:
                message = f"there is no camera named '{unknown_names[0]}'; the cameras are {', '.join(names)}"
                if _fold_name(unknown_names[0]) in map(_fold_name, names):
                    message += " (letter case and the Unicode form of accents must match the camera's `name`)"
                raise ValueError(message)
        for group, apart in itertools.product(self.overlapping, self.apart):
            if len(shared_names := sorted(set(group) & set(apart.cameras))) > 1:
                raise ValueError(f"'{shared_names[0]}' and '{shared_names[1]}' cannot be both overlapping and apart")
        return self


class _StoredSite(Site):
    @model_validator(mode="after")
    def _check_camera_references(self) -> Self:
        return self
