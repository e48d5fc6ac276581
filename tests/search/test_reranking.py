"""ECN and DPML each correct an order that the embeddings alone get wrong."""

import dataclasses
import time
from types import SimpleNamespace

import numpy as np
import pytest

from crosscam.archive.database import Archive
from crosscam.archive.writing import apply_journal_entry, upsert_origin
from crosscam.common.arrays import l2_normalise
from crosscam.linking.appearance_model import SHIPPED_APPEARANCE_MODEL, AppearanceModel
from crosscam.messages.types import Exemplar, JournalEntry, TrackletKey, TrackletRecord
from crosscam.reranking.dpml.model import SHIPPED_PATCH_MODEL, PatchModel
from crosscam.search.index import SearchFilter
from crosscam_workers.services.search_service import QueryPerson, SearchService, build_query_from_identity
from people import create_embedding
from running import create_synthetic_site

TRUE_MATCH, IMPOSTOR = 1, 2
NO_ECN = (0, 0, 0, 0)
QUERY_AXIS, TRUE_AXIS, IMPOSTOR_AXIS = np.eye(3, 256, dtype=np.float32)


@pytest.fixture
def archive(tmp_path):
    """Return an archive of unrelated people, who form the cohort and keep the camera mean near zero."""
    archive = Archive(tmp_path, create=True)
    for identity in range(100, 350):
        store_person(archive, identity, create_embedding(identity))
    return archive


@pytest.fixture(scope="module")
def patch_model():
    return PatchModel.load(SHIPPED_PATCH_MODEL)


def create_unit_vector(query_similarity, axis):
    return query_similarity * QUERY_AXIS + (1 - query_similarity**2) ** 0.5 * axis


def create_patches(patch_model, seed):
    return np.random.default_rng(seed).normal(size=patch_model.patch_shape).astype(np.float32)


def store_person(archive, identity, embedding, patches=None):
    exemplar = Exemplar(1.0, embedding, patches, 0.0, 1, (0, 0, 40, 100), b"jpeg")
    record = TrackletRecord(TrackletKey("door", identity, 0.0), 1.0, 1.0, identity, False, 1.0, embedding, exemplar)
    with archive.write_transaction():
        origin_id = upsert_origin(archive, "test", time.time())
        apply_journal_entry(archive, origin_id, JournalEntry("test", [record], [], [], {}), time.time())


def rank_pair(archive, person, patch_model=None, **coefficients):
    """Return `TRUE_MATCH` and `IMPOSTOR` in ranked order. `coefficients` replace those of the appearance model."""
    model_path = archive.directory / "appearance.json"
    dataclasses.replace(AppearanceModel.load(SHIPPED_APPEARANCE_MODEL), **coefficients).save(model_path)
    site = create_synthetic_site(embedder={"appearance_model": model_path})
    service = SearchService(archive, site, SimpleNamespace(tag="test", patch_model=patch_model))
    identities = [match.appearance.identity for match in service.search("test", person, SearchFilter(), 50)]
    return [identity for identity in identities if identity in (TRUE_MATCH, IMPOSTOR)]


def test_ecn_promotes_match_that_shares_neighbours_with_query(archive):
    store_person(archive, TRUE_MATCH, create_unit_vector(0.53, TRUE_AXIS))
    store_person(archive, IMPOSTOR, create_unit_vector(0.55, IMPOSTOR_AXIS))
    for identities, similarity, axis in ((range(10, 13), 0.75, TRUE_AXIS), (range(20, 24), 0.2, IMPOSTOR_AXIS)):
        for identity in identities:
            embedding = create_unit_vector(similarity, axis) + 0.1 * create_embedding(identity)
            store_person(archive, identity, l2_normalise(embedding))
    person = QueryPerson(QUERY_AXIS, None, [b"jpeg"])
    assert rank_pair(archive, person, impostors=(0, 0), ecn=NO_ECN) == [IMPOSTOR, TRUE_MATCH]
    assert rank_pair(archive, person, impostors=(0, 0)) == [TRUE_MATCH, IMPOSTOR]


@pytest.mark.parametrize("is_identity_query", [False, True])
def test_dpml_promotes_match_with_similar_patches(archive, patch_model, is_identity_query):
    patches = create_patches(patch_model, 1)
    store_person(archive, TRUE_MATCH, create_unit_vector(0.54, TRUE_AXIS), patches)
    store_person(archive, IMPOSTOR, create_unit_vector(0.55, IMPOSTOR_AXIS), create_patches(patch_model, 2))
    person = QueryPerson(QUERY_AXIS, patches, [b"jpeg"])
    if is_identity_query:
        store_person(archive, 3, QUERY_AXIS, patches)
        person = build_query_from_identity(SimpleNamespace(tag="test", patch_model=patch_model), archive, 3)
    assert rank_pair(archive, person, patch_model, ecn=NO_ECN, dpml=(0, 0)) == [IMPOSTOR, TRUE_MATCH]
    assert rank_pair(archive, person, patch_model, ecn=NO_ECN) == [TRUE_MATCH, IMPOSTOR]


def test_dpml_ignores_patches_of_another_shape(archive, patch_model):
    patches = create_patches(patch_model, 1)
    store_person(archive, TRUE_MATCH, create_unit_vector(0.54, TRUE_AXIS), patches[:-1])
    store_person(archive, IMPOSTOR, create_unit_vector(0.55, IMPOSTOR_AXIS), create_patches(patch_model, 2))
    person = QueryPerson(QUERY_AXIS, patches, [b"jpeg"])
    assert rank_pair(archive, person, patch_model, ecn=NO_ECN) == [IMPOSTOR, TRUE_MATCH]
