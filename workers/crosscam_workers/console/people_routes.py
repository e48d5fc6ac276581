"""Routes for people, their appearances and images, and manual corrections."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Path, Query, Response

from crosscam.archive import people
from crosscam.archive.erasure import find_person
from crosscam.errors import NotFoundError
from crosscam_workers.console.backend import ActorDependency, BackendDependency
from crosscam_workers.services.edit_service import ErasureResult, MergeConflictError

router = APIRouter()
MAX_ID = 2**53
IdentityParameter = Annotated[int, Path(alias="identity", ge=1, le=MAX_ID)]
AppearanceIdParameter = Annotated[int, Path(alias="appearance", ge=1, le=MAX_ID)]


@router.get("/people", response_model=list[people.PersonSummary])
def list_recent_people(
    backend: BackendDependency,
    limit: Annotated[int, Query(alias="limit", ge=1, le=200)] = 50,
    offset: Annotated[int, Query(alias="skip", ge=0, le=10_000)] = 0,
    camera: Annotated[str | None, Query(alias="camera")] = None,
) -> list[dict[str, Any]]:
    """List the most recently seen people."""
    return [person.to_dict() for person in people.list_recent_people(backend.archive, limit, offset, camera)]


@router.get("/people/{identity}")
def get_person(backend: BackendDependency, identity: IdentityParameter) -> dict[str, Any]:
    """Return a person's appearances in time order, and their current identity after any merges."""
    identity = people.resolve_identity(backend.archive, identity)
    # Read before the appearances, so that `merged_identities` never lists an identity whose appearances are missing.
    merged_identities = sorted(find_person(backend.archive, identity).merged_identities)
    appearances = [appearance.to_dict() for appearance in people.list_appearances(backend.archive, identity)]
    return {"identity": identity, "appearances": appearances, "merged_identities": merged_identities}


@router.post("/people/{identity}/merge")
def merge_identities(
    backend: BackendDependency,
    actor: ActorDependency,
    identity: IdentityParameter,
    other_identity: Annotated[int, Body(alias="other", embed=True, ge=1, le=MAX_ID)],
) -> dict[str, int]:
    """Merge two identities. The older identity number is kept."""
    with backend.open_correction_service(actor) as edit_service:
        return {"identity": edit_service.merge_identities(backend.archive, identity, other_identity)}


@router.delete("/people/{identity}", response_model=ErasureResult)
def erase_person(
    backend: BackendDependency,
    actor: ActorDependency,
    identity: IdentityParameter,
    merged_identities: Annotated[
        str | None, Query(alias="merged_identities", pattern=r"^([0-9]{1,16}(,[0-9]{1,16})*)?$")
    ] = None,
) -> dict[str, Any]:
    """Erase a person.

    `merged_identities` is the list from `GET /people/{identity}`, comma-separated and possibly empty. If it is given
    and the person has been merged with any other identity, nothing is erased and the status is 409.
    """
    with backend.open_correction_service(actor) as edit_service:
        try:
            merge_guard = None
            if merged_identities is not None:
                expected_identities = {int(text) for text in merged_identities.split(",") if text}
                merge_guard = edit_service.check_merged_identities(backend.archive, identity, expected_identities)
            return edit_service.erase_person(identity, merge_guard).to_dict()
        except MergeConflictError as error:
            raise HTTPException(409, str(error)) from None


@router.post("/appearances/{appearance}/split")
def split_appearance(
    backend: BackendDependency, actor: ActorDependency, appearance_id: AppearanceIdParameter
) -> dict[str, int]:
    """Move an appearance to a new identity."""
    with backend.open_correction_service(actor) as edit_service:
        return {"identity": edit_service.split_appearance(backend.archive, appearance_id)}


@router.get("/appearances/{appearance}/crop.jpg")
def get_crop_image(backend: BackendDependency, appearance_id: AppearanceIdParameter) -> Response:
    return create_jpeg_response(people.read_crop_jpeg(backend.archive, appearance_id))


@router.get("/appearances/{appearance}/context.jpg")
def get_context_image(backend: BackendDependency, appearance_id: AppearanceIdParameter) -> Response:
    """Return a downscaled copy of the track's first frame."""
    return create_jpeg_response(people.read_context_jpeg(backend.archive, appearance_id))


def create_jpeg_response(jpeg: bytes | None) -> Response:
    if not jpeg:
        raise NotFoundError("the image does not exist")
    return Response(jpeg, media_type="image/jpeg")
