from crosscam.archive.erasure import erase_person
from crosscam.archive.removal import delete_expired_rows
from crosscam.search.index import SearchFilter, VectorIndex
from people import create_embedding, create_tracklet


def test_index_reflects_inserts_updates_expiry_and_erasure(running_site):
    index = VectorIndex(running_site.archive)

    def find_nearest_ids(person):
        index.refresh()
        return index.find_candidates(create_embedding(person), SearchFilter(), 1).tolist()

    assert find_nearest_ids(1) == []
    running_site.process_observations(
        create_tracklet(2, "hall", 1, 0), create_tracklet(9, "door", 1, 0, 0.5, quality=0.01)
    )
    assert find_nearest_ids(9) == [2]
    cutoff_time = running_site.redis_context.clock()
    running_site.process_observations(
        create_tracklet(1, "door", 1, 0)[1:], create_tracklet(3, "yard", 1, 9), create_tracklet(4, "yard", 2, 19)
    )
    assert (find_nearest_ids(1), find_nearest_ids(3)) == ([2], [3])
    delete_expired_rows(running_site.archive, cutoff_time)
    index.refresh()
    assert index.find_candidates(create_embedding(1), SearchFilter(), 9).tolist() == [3, 4]
    erase_person(
        running_site.archive, running_site.read_archived_identities()["yard", 1], running_site.redis_context.clock()
    )
    assert find_nearest_ids(3) == [4]
