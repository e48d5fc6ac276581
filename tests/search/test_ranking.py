import dataclasses

import numpy as np

from crosscam.search.index import SearchFilter
from crosscam.search.ranking import Query, Searcher
from crosscam_workers.services.search_service import SearchService, build_query_from_identity
from people import create_embedding, create_tracklet


def create_searcher(running_site):
    return Searcher(running_site.archive, running_site.site, "test", None)


def list_likely_matches(searcher, person, search_filter=None, **options):
    matches = searcher.search(Query(create_embedding(person), None), search_filter or SearchFilter(), 10, **options)
    return [(match.appearance.camera, match.appearance.identity) for match in matches if match.is_likely]


def test_search_returns_one_row_per_appearance_and_applies_filters(running_site):
    running_site.process_observations(
        create_tracklet(1, "door", 1, 0),
        create_tracklet(1, "door", 1, 4),
        create_tracklet(2, "door", 2, 20),
        create_tracklet(1, "hall", 1, 50),
    )
    searcher, middle = create_searcher(running_site), running_site.start + 30
    assert sorted(list_likely_matches(searcher, 1)) == [("door", 1), ("hall", 1)]
    assert (
        list_likely_matches(searcher, 1, SearchFilter(["hall"]))
        == list_likely_matches(searcher, 1, SearchFilter(since=middle))
        == [("hall", 1)]
    )
    assert list_likely_matches(searcher, 1, SearchFilter(until=middle)) == [("door", 1)]
    assert list_likely_matches(searcher, 3) == list_likely_matches(searcher, 1, SearchFilter(since=1e12)) == []


def test_weak_match_ranks_higher_if_its_identity_has_a_strong_match(running_site):
    running_site.process_observations(
        create_tracklet(1, "door", 1, 0),
        create_tracklet(2, "hall", 1, 10),
        create_tracklet(3, "hall", 2, 20, camera_bias=0.3 * create_embedding(1)),
    )
    with running_site.run_role_threads():
        running_site.edit_service.merge_identities(running_site.archive, 1, 2)
    matches = create_searcher(running_site).search(Query(create_embedding(1), None), SearchFilter(["hall"]), 10)
    assert [match.appearance.identity for match in matches] == [1, 3]


def test_three_candidates_include_the_query_person(running_site):
    running_site.process_observations(
        *(create_tracklet(person, "door", person, 3 * person, 0.5) for person in range(1, 200))
    )
    searcher = create_searcher(running_site)
    assert all(
        list_likely_matches(searcher, person, candidate_count=3) == [("door", person)] for person in range(1, 200, 9)
    )


def test_camera_bias_does_not_make_impostors_likely(running_site):
    camera_bias = 1.5 * create_embedding(77)
    running_site.process_observations(
        *(
            create_tracklet(person, "hall", person, 0, beside=range(1, 9), camera_bias=camera_bias)
            for person in range(1, 9)
        )
    )
    embedding = create_tracklet(3, "hall", 1, 0, camera_bias=camera_bias)[0].embedding
    matches = create_searcher(running_site).search(Query(embedding, None), SearchFilter(), 10)
    assert [match.is_likely for match in matches] == [True] + [False] * 7
    assert np.all(np.diff([match.score for match in matches]) <= 0)


def test_likely_matches_precede_unlikely_ones(running_site):
    biases = {person: person / 20 * create_embedding(99) for person in range(1, 60)}
    running_site.process_observations(
        *(create_tracklet(person, "door", person, 4 * person) for person in range(100, 200)),
        *(
            create_tracklet(
                person, "hall" if person % 2 else "door", person, 4 * person, 1 + person % 3, camera_bias=bias
            )
            for person, bias in biases.items()
        ),
    )
    matches = create_searcher(running_site).search(Query(create_embedding(99), None), SearchFilter(), 200)
    scores, flags = [match.score for match in matches], [match.is_likely for match in matches]
    assert scores == sorted(scores, reverse=True)
    assert flags == [score >= running_site.site.alerts.watch_probability for score in scores]
    assert set(flags) == {True, False}


def test_identity_search_marks_own_appearances_likely(running_site):
    running_site.process_observations(
        create_tracklet(1, "door", 1, 0, 20), create_tracklet(2, "hall", 1, 30, 2), create_tracklet(3, "hall", 2, 40)
    )
    with running_site.run_role_threads():
        running_site.edit_service.merge_identities(running_site.archive, 1, 2)
    person = build_query_from_identity(running_site.models, running_site.archive, 1)
    service = SearchService(running_site.archive, running_site.site, running_site.models)

    def search_hall(query_person):
        matches = service.search("test", query_person, SearchFilter(["hall"]), 10)
        return [(match.appearance.identity, match.is_likely) for match in matches]

    assert search_hall(person) == [(1, True), (3, False)]
    # Even an embedding that matches none of the identity's appearances keeps them likely.
    dissimilar = dataclasses.replace(person, embedding=create_embedding(99))
    assert search_hall(dissimilar) == [(1, True), (3, False)]
    assert not any(is_likely for _, is_likely in search_hall(dataclasses.replace(dissimilar, identity=None)))
