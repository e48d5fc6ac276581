from crosscam.archive import people
from crosscam.messages.types import TrackUpdate
from crosscam.search.index import SearchFilter, VectorIndex
from crosscam.search.ranking import Query, Searcher
from people import create_embedding, create_fake_jpeg, create_tracklet
from running import find_in_files


def test_list_appearances_returns_best_crop_of_each_track(running_site):
    running_site.process_observations(
        create_tracklet(1, "door", 1, 0),
        create_tracklet(1, "door", 1, 4, quality=0.9),
        create_tracklet(1, "hall", 1, 20),
        create_tracklet(2, "yard", 1, 30),
    )
    first, second = people.list_appearances(running_site.archive, 1)
    assert (first.camera, first.since - running_site.start, first.until - running_site.start, first.frame) == (
        "door",
        0,
        6.5,
        101,
    )
    assert (second.camera, second.box) == ("hall", (0, 0, 40, 100))
    assert people.read_crop_jpeg(running_site.archive, first.id) == create_fake_jpeg(1)
    assert people.read_context_jpeg(running_site.archive, first.id).startswith(b"context of door 1")
    assert [(person.identity, person.cameras) for person in people.list_recent_people(running_site.archive, 5)] == [
        (2, ["yard"]),
        (1, ["door", "hall"]),
    ]


def test_appearance_lasts_until_last_tracked_box(running_site):
    running_site.process_observations(create_tracklet(1, "door", 1, 0), [TrackUpdate("door", 1, 0, 40)])
    running_site.process_observations(
        create_tracklet(2, "door", 2, 10, beside=[1])
    )  # the gallery's own end for track 1 is earlier
    assert people.list_appearances(running_site.archive, 1)[0].until - running_site.start == 40
    index = VectorIndex(running_site.archive)
    index.refresh()
    assert index.find_candidates(create_embedding(1), SearchFilter(since=running_site.start + 30), 9).tolist() == [1]


def test_fragment_is_not_listed_but_is_searchable_and_erasable(running_site):
    running_site.process_observations(
        create_tracklet(1, "door", 1, 0), create_tracklet(2, "door", 2, 10, 1), create_tracklet(3, "door", 3, 20)
    )
    archive = running_site.archive
    pages = [people.list_recent_people(archive, 1, offset) for offset in range(3)]
    assert [[person.identity for person in page] for page in pages] == [[3], [1], []]
    searcher = Searcher(archive, running_site.site, "test", None)
    (match,) = searcher.search(Query(create_embedding(2), None), SearchFilter(), 1)
    assert (match.appearance.identity, match.is_likely) == (2, True)
    running_site.forget_identity(people.resolve_identity(archive, 2))
    assert not people.has_identity(archive, 2)
    assert not find_in_files(archive.directory, create_fake_jpeg(2))
