"""Building a query from images or an identity, and running it as an audited search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from crosscam.archive.database import Archive
from crosscam.archive.people import has_camera, read_person_features, resolve_identity
from crosscam.common.arrays import Floats, Pixels
from crosscam.config.site import Site
from crosscam.embedding.jpeg import encode_crop_jpeg
from crosscam.errors import CrosscamError
from crosscam.search.index import SearchFilter
from crosscam.search.query_images import MAX_QUERY_IMAGES, XywhBox, crop_to_box, is_person_crop, select_person_boxes
from crosscam.search.ranking import Match, Query, Searcher
from crosscam_workers.runtime.audit import AuditLog
from crosscam_workers.runtime.lazy_models import LazyModels


class MultiplePeopleError(CrosscamError):
    def __init__(self, name: object, boxes: list[XywhBox]) -> None:
        super().__init__(f"{name} shows {len(boxes)} people: select one")
        self.boxes = boxes


@dataclass(frozen=True)
class QueryPerson:
    """The person that a search or a watch is for."""

    embedding: Floats
    patches: Floats | None
    crops: list[bytes]
    """JPEG images."""
    identity: int | None = None


def detect_people(models: LazyModels, image: Pixels) -> list[XywhBox]:
    if is_person_crop(image):
        return [(0, 0, image.shape[1], image.shape[0])]
    return select_person_boxes(image, models.detect_people(image))


def crop_person(models: LazyModels, image: Pixels, box: XywhBox | None, name: object) -> Pixels:
    """Return the pixels in `box`, or without one, of the only person in `image`. `name` is for error messages."""
    boxes = [box] if box else detect_people(models, image)
    if not boxes:
        raise CrosscamError(f"nobody was found in {name}: give a box around the person")
    if len(boxes) > 1:
        raise MultiplePeopleError(name, boxes)
    return crop_to_box(image, boxes[0], name).copy()


def build_query_from_crops(models: LazyModels, crops: Sequence[Pixels]) -> QueryPerson:
    if not 0 < len(crops) <= MAX_QUERY_IMAGES:
        raise CrosscamError(f"expected an identity or 1 to {MAX_QUERY_IMAGES} images of one person, got {len(crops)}")
    embeddings, patches = models.embed_crops(crops)
    return QueryPerson(embeddings.mean(0), patches[0], list(map(encode_crop_jpeg, crops)))


def build_query_from_identity(models: LazyModels, archive: Archive, identity: int) -> QueryPerson:
    identity = resolve_identity(archive, identity)
    features = read_person_features(archive, identity, models.tag, models.patch_model)
    return QueryPerson(features.embedding, features.patches, features.crop_jpegs, identity)


class SearchService:
    def __init__(self, archive: Archive, site: Site, models: LazyModels) -> None:
        self.searcher = Searcher(archive, site, models.tag, models.patch_model)
        self._archive, self._audit_log = archive, AuditLog(archive.directory)

    def search(self, actor: str, person: QueryPerson, search_filter: SearchFilter, result_count: int) -> list[Match]:
        cameras, since, until = list(search_filter.cameras), search_filter.since, search_filter.until
        if since > until:
            raise CrosscamError(f"`since` is later than `until`, by {since - until:g} s")
        for camera in cameras:
            if not has_camera(self._archive, camera):
                raise CrosscamError(f"the archive has nothing from a camera named '{camera}'")
        search_query = Query(person.embedding, person.patches, len(person.crops), person.identity)
        matches = self.searcher.search(search_query, search_filter, result_count)
        times = {name: time for name, time in (("since", since), ("until", until)) if math.isfinite(time)}
        query = {"identity": person.identity} if person.identity else {"pictures": len(person.crops)}
        self._audit_log.record_action(actor, "search", **query, cameras=cameras, **times, results=len(matches))
        return matches
