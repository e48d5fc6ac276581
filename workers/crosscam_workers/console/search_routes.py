"""The routes that accept query images: detection, search and the watchlist."""

import math
from typing import Annotated, Any

from fastapi import APIRouter, Path, Response
from pydantic import Base64Bytes, BaseModel, BeforeValidator, ConfigDict, Field

from crosscam.common.timestamps import parse_timestamp
from crosscam.errors import CrosscamError
from crosscam.redis_store.watchlist import Watchlist
from crosscam.search.index import SearchFilter
from crosscam.search.query_images import MAX_QUERY_IMAGES, XywhBox, decode_query_image
from crosscam.search.ranking import MAX_RESULTS
from crosscam_workers.console.backend import ActorDependency, BackendDependency, ConsoleBackend
from crosscam_workers.console.people_routes import MAX_ID, create_jpeg_response
from crosscam_workers.services import search_service

router = APIRouter()
Timestamp = Annotated[float, BeforeValidator(lambda value: parse_timestamp(value))]
WatchIdParameter = Annotated[str, Path(alias="watch")]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, str_max_length=1000)
    """`str_max_length` also makes pydantic reject lone surrogates, which cannot be stored."""


class ImageUpload(_StrictModel):
    image: Base64Bytes


class QueryImage(ImageUpload):
    box: XywhBox | None = None


class PersonSelector(_StrictModel):
    pictures: list[QueryImage] = Field([], max_length=MAX_QUERY_IMAGES)
    identity: int | None = Field(None, ge=1, le=MAX_ID)


class SearchRequest(PersonSelector):
    cameras: list[str] = []
    since: Timestamp | None = None
    until: Timestamp | None = None
    top: int = Field(20, ge=1, le=MAX_RESULTS)


class WatchRequest(PersonSelector):
    label: str
    seconds: float = 7 * 86_400


@router.post("/detect")
def detect_people(backend: BackendDependency, upload: ImageUpload) -> dict[str, Any]:
    """Return the boxes of the people in an image, from left to right."""
    with backend.decode_semaphore:
        image = decode_query_image(upload.image, "the upload")
        return {
            "width": image.shape[1],
            "height": image.shape[0],
            "boxes": search_service.detect_people(backend.models, image),
        }


@router.post("/search")
def search_archive(backend: BackendDependency, actor: ActorDependency, request: SearchRequest) -> list[dict[str, Any]]:
    """Return the matching appearances in order of descending score."""
    since = -math.inf if request.since is None else request.since
    until = math.inf if request.until is None else request.until
    matches = backend.search_service.search(
        actor, _build_query_person(backend, request), SearchFilter(tuple(request.cameras), since, until), request.top
    )
    return [match.to_dict() for match in matches]


@router.get("/watchlist")
def list_watches(backend: BackendDependency) -> list[dict[str, Any]]:
    return [
        watch.to_summary()
        for watch in Watchlist(backend.redis_context.client, backend.redis_context.keys).list_watches()
    ]


@router.post("/watchlist", status_code=201)
def add_watch(backend: BackendDependency, actor: ActorDependency, request: WatchRequest) -> dict[str, Any]:
    edit_service, query_person = backend.create_edit_service(actor), _build_query_person(backend, request)
    return edit_service.add_watch(query_person, backend.models.tag, request.label, request.seconds).to_summary()


@router.delete("/watchlist/{watch}", status_code=204)
def remove_watch(backend: BackendDependency, actor: ActorDependency, watch_id: WatchIdParameter) -> None:
    backend.create_edit_service(actor).remove_watch(watch_id)


@router.get("/watchlist/{watch}/crop.jpg")
def get_watch_crop(backend: BackendDependency, watch_id: WatchIdParameter) -> Response:
    watch = Watchlist(backend.redis_context.client, backend.redis_context.keys).get(watch_id)
    return create_jpeg_response(watch.crops[0] if watch else None)


def _build_query_person(backend: ConsoleBackend, selector: PersonSelector) -> search_service.QueryPerson:
    if selector.identity and selector.pictures:
        raise CrosscamError("give either `pictures` or `identity`, not both")
    if selector.identity:
        return search_service.build_query_from_identity(backend.models, backend.archive, selector.identity)
    crops = []
    for number, query_image in enumerate(selector.pictures, 1):
        with backend.decode_semaphore:
            name = f"image {number}"
            crops.append(
                search_service.crop_person(
                    backend.models, decode_query_image(query_image.image, name), query_image.box, name
                )
            )
    return search_service.build_query_from_crops(backend.models, crops)
