from crosscam.common.arrays import l2_normalise
from crosscam.redis_store.watchlist import Watchlist
from crosscam.search.index import SearchFilter
from crosscam.search.ranking import Query, Searcher
from people import create_embedding, create_fake_jpeg, create_tracklet


def test_erasure_removes_only_watches_on_the_person(running_site):
    running_site.process_observations(
        create_tracklet(1, "door", 1, 0),
        *(create_tracklet(person, "door", person, 9 * person) for person in range(2, 12)),
    )
    watchlist, similarity = Watchlist(running_site.client, running_site.keys), 0.68
    impostor = l2_normalise(similarity * create_embedding(1) + (1 - similarity**2) ** 0.5 * create_embedding(99))
    searcher = Searcher(running_site.archive, running_site.site, "test", None)
    assert searcher.search(Query(impostor, None), SearchFilter(), 1)[0].is_likely
    for label, identity, embedding, crops in (
        ("own crop", None, create_embedding(98), [create_fake_jpeg(1)]),
        ("other photograph", None, create_embedding(1), [b"a photograph"]),
        ("impostor", None, impostor, [b"an impostor"]),
        ("someone else", None, create_embedding(3), [create_fake_jpeg(3)]),
        ("mixed", 2, create_embedding(2), [create_fake_jpeg(1), create_fake_jpeg(2)]),
    ):
        watchlist.add(label, 60, identity, "test", embedding, crops)
    assert running_site.forget_identity(1)["watches"] == 2
    expected = {"impostor": [b"an impostor"], "someone else": [create_fake_jpeg(3)], "mixed": [create_fake_jpeg(2)]}
    assert {watch.label: watch.crops for watch in watchlist.list_watches()} == expected
