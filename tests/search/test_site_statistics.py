from unittest.mock import Mock

import pytest

from crosscam.archive.removal import delete_expired_rows
from crosscam.linking.appearance_model import load_appearance_model
from crosscam.search import site_statistics
from crosscam.search.index import SearchFilter
from crosscam.search.ranking import Query, Searcher
from crosscam.search.site_statistics import SiteStatistics
from people import create_embedding, create_tracklet


def list_cohort_people(statistics):
    cohort = statistics.get_cohort()
    return [person for person in range(1, 6) if len(cohort) and (cohort @ create_embedding(person)).max() > 0.5]


@pytest.mark.parametrize("deletion", ["erasure", "expiry"])
def test_deleted_people_leave_cohort_before_cache_expires(running_site, monkeypatch, deletion):
    monkeypatch.setattr(site_statistics, "_MAX_CACHE_TTL_SECONDS", 1e9)
    running_site.process_observations(*(create_tracklet(person, "door", person, 9 * person) for person in range(1, 6)))
    archive = running_site.archive
    statistics = SiteStatistics(archive, "test", load_appearance_model(running_site.site.embedder))
    statistics.refresh(["door"])
    assert list_cohort_people(statistics) == [1, 2, 3, 4, 5]
    if deletion == "erasure":
        running_site.forget_identity(3)
    else:
        archive.execute("UPDATE sightings SET stored = 0 WHERE identity = 1")
        delete_expired_rows(archive, 1)
    statistics.refresh(["door"], reloads_outdated=False)
    assert list_cohort_people(statistics) == ([1, 2, 4, 5] if deletion == "erasure" else [2, 3, 4, 5])
    delete_expired_rows(archive, 1e12)
    statistics.refresh(["door"], reloads_outdated=False)
    assert list_cohort_people(statistics) == []
    assert not statistics.get_camera_means(["door"], 256).any()


def test_camera_is_reloaded_only_by_refresh_after_change(running_site, monkeypatch):
    read_embeddings = Mock(wraps=site_statistics.list_latest_embeddings)
    monkeypatch.setattr(site_statistics, "list_latest_embeddings", read_embeddings)
    monkeypatch.setattr(site_statistics, "_MAX_CACHE_TTL_SECONDS", -1)
    running_site.process_observations(create_tracklet(1, "door", 1, 0))
    searcher = Searcher(running_site.archive, running_site.site, "test", None)
    searcher.refresh()
    searcher.refresh()
    running_site.process_observations(create_tracklet(2, "door", 2, 10))
    searcher.search(Query(create_embedding(2), None), SearchFilter(), 1)
    assert read_embeddings.call_count == 1
    searcher.refresh()
    assert read_embeddings.call_count == 2
