"""`crosscam search`."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crosscam_workers.cli.output import JsonOption, print_table, stderr_console
from crosscam_workers.cli.query_options import (
    BoxesOption,
    IdentityOption,
    ImagesArgument,
    PersonNumberOption,
    load_query_person,
)
from crosscam_workers.cli.reembedding import reembed_stale_crops
from crosscam_workers.cli.storage_options import DataDirectoryOption, get_audit_actor, resolve_site_storage
from crosscam_workers.cli.times import format_time, parse_time

if TYPE_CHECKING:
    from crosscam.search.ranking import Match


def search_archive(
    image_paths: ImagesArgument = None,
    boxes: BoxesOption = None,
    person_number: PersonNumberOption = None,
    identity: IdentityOption = None,
    camera_names: Annotated[
        list[str] | None, typer.Option("--camera", help="Search only this camera; may be repeated.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option("--since", help="The earliest time, such as 2027-01-02T09:00, or 2h for two hours ago."),
    ] = None,
    until: Annotated[
        str | None, typer.Option("--until", help="The latest time, in the same format as --since.")
    ] = None,
    result_count: Annotated[
        int, typer.Option("--top", min=1, max=200, help="The maximum number of appearances to list.")
    ] = 10,
    sheet_path: Annotated[
        Path | None, typer.Option("--sheet", help="Write a contact sheet to this .png or .jpg file.")
    ] = None,
    data_directory: DataDirectoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search the archive for a person, by images or by identity."""
    from crosscam.archive.database import Archive
    from crosscam.archive.people import read_crop_jpeg
    from crosscam.search.drawing import validate_output_path, write_contact_sheet
    from crosscam.search.index import SearchFilter
    from crosscam_workers.runtime.lazy_models import LazyModels
    from crosscam_workers.services.search_service import SearchService

    search_filter = SearchFilter(
        tuple(camera_names or ()), parse_time(since) if since else -math.inf, parse_time(until) if until else math.inf
    )
    if sheet_path:
        validate_output_path(sheet_path, image_paths or [])
    storage = resolve_site_storage(data_directory, None)
    storage.delete_expired()
    archive, site = storage.archive or Archive(storage.directory), storage.load_site()
    models = LazyModels(site)
    reembed_stale_crops(archive, models)
    query_person = load_query_person(models, archive, image_paths or [], boxes or [], person_number, identity)
    matches = SearchService(archive, site, models).search(get_audit_actor(), query_person, search_filter, result_count)
    if as_json:
        print(json.dumps([match.to_dict() for match in matches]))
    elif matches:
        _print_matches(matches)
    if not any(match.is_likely for match in matches):
        stderr_console.print(
            "Nobody is a likely match" + ("; these are only the nearest." if matches else ": nobody was seen.")
        )
    if sheet_path:
        tiles = [
            (read_crop_jpeg(archive, match.appearance.id), _build_caption(rank, match))
            for rank, match in enumerate(matches, 1)
        ]
        write_contact_sheet(
            sheet_path, [(query_person.crops[0], ["Searched for"]), *((jpeg, lines) for jpeg, lines in tiles if jpeg)]
        )
        stderr_console.print(f"Contact sheet: {sheet_path}")


def _print_matches(matches: Sequence["Match"]) -> None:
    has_files = any(match.appearance.file for match in matches)
    rows = []
    for match in matches:
        appearance = match.appearance
        time, box = format_time(appearance.time), ",".join(f"{coordinate:.0f}" for coordinate in appearance.box)
        row = [appearance.identity, appearance.camera, time, appearance.frame, box, _format_score(match)]
        rows.append([*row, Path(appearance.file or "").name] if has_files else row)
    print_table(("Person", "Camera", "Time", "Frame", "Box", "Score", *(["File"] if has_files else [])), rows)


def _build_caption(rank: int, match: "Match") -> list[str]:
    appearance = match.appearance
    return [
        f"{rank}. Person {appearance.identity}",
        appearance.camera,
        format_time(appearance.time),
        _format_score(match),
    ]


def _format_score(match: "Match") -> str:
    return f"{match.score:.2f}" + (" likely" if match.is_likely else "")
