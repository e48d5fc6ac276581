"""The options that select a query person, by images or by identity."""

import itertools
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crosscam.errors import CrosscamError
from crosscam_workers.cli.output import stderr_console

if TYPE_CHECKING:
    from crosscam.archive.database import Archive
    from crosscam.common.arrays import Pixels
    from crosscam.search.query_images import XywhBox
    from crosscam_workers.runtime.lazy_models import LazyModels
    from crosscam_workers.services.search_service import QueryPerson

ImagesArgument = Annotated[
    list[Path] | None, typer.Argument(metavar="images", help="Crops or whole frames of one person.", show_default=False)
]
BoxesOption = Annotated[list[str] | None, typer.Option("--box", help="X,Y,W,H around the person, once per image.")]
PersonNumberOption = Annotated[
    int | None, typer.Option("--person", min=1, help="The person's position in the image, counted from the left.")
]
IdentityOption = Annotated[
    int | None, typer.Option("--identity", min=1, max=2**53, help="An identity in the archive, instead of images.")
]


def load_query_person(
    models: "LazyModels",
    archive: "Archive | None",
    image_paths: Sequence[Path],
    boxes: Sequence[str],
    person_number: int | None,
    identity: int | None,
) -> "QueryPerson":
    from crosscam.search.query_images import MAX_IMAGE_BYTES, MAX_QUERY_IMAGES, decode_query_image
    from crosscam_workers.services import search_service

    if bool(image_paths) == bool(identity) or len(image_paths) > MAX_QUERY_IMAGES:
        raise CrosscamError(f"give either 1 to {MAX_QUERY_IMAGES} images or --identity")
    if (boxes and len(boxes) != len(image_paths)) or (person_number and (boxes or len(image_paths) != 1)):
        raise CrosscamError("give one --box per image, or --person with a single image")
    if identity:
        if not archive:
            raise CrosscamError("--identity needs the site's archive: give its --data-dir")
        return search_service.build_query_from_identity(models, archive, identity)
    crops = []
    for path, box in itertools.zip_longest(image_paths, list(map(_parse_box, boxes))):
        with path.open("rb") as file:
            image = decode_query_image(file.read(MAX_IMAGE_BYTES + 1), path)
        if not box and (detected_boxes := search_service.detect_people(models, image)):
            box = _select_box(path, image, detected_boxes, person_number)
        crops.append(search_service.crop_person(models, image, box, path))
    return search_service.build_query_from_crops(models, crops)


def _parse_box(text: str) -> "XywhBox":
    try:
        left, top, width, height = map(float, text.split(","))
    except ValueError:
        raise CrosscamError(f"'{text}' is not a box: expected X,Y,W,H in pixels") from None
    return left, top, width, height


def _select_box(path: Path, image: "Pixels", boxes: list["XywhBox"], person_number: int | None) -> "XywhBox":
    """Return the box for `person_number`. If that is needed and None, prompt for it with a temporary preview."""
    from crosscam.search.drawing import write_numbered_boxes

    if person_number is None and len(boxes) > 1:
        box_list = "".join(f"\n  {number}: --box {','.join(map(str, box))}" for number, box in enumerate(boxes, 1))
        description = f"{path} shows {len(boxes)} people, from left to right:{box_list}"
        if not sys.stdin.isatty():
            raise CrosscamError(f"{description}\nSelect one with --person or --box.")
        with tempfile.TemporaryDirectory() as directory:
            write_numbered_boxes(preview_path := Path(directory, "people.jpg"), image, boxes)
            stderr_console.print(f"{description}\nNumbered boxes: {preview_path.as_uri()}")
            person_number = typer.prompt("Person number", type=int, err=True)
    if person_number is not None and not 1 <= person_number <= len(boxes):
        raise CrosscamError(f"{path} has no person {person_number}: it shows {len(boxes)}")
    return boxes[(person_number or 1) - 1]
