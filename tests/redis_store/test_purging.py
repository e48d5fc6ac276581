from crosscam.redis_store.connection import open_connection
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.purging import purge_deleted


def test_purge_keeps_entries_ids_groups_and_expiry_of_a_long_stream(redis_url):
    keys = Keys("site")
    with open_connection(redis_url) as client:
        with client.pipeline() as batch:
            for number in range(1, 2501):
                batch.xadd(keys.events, {"data": number}, id=f"{number}-0")
            batch.xgroup_create(keys.events, "readers", "7-0").xdel(keys.events, "5-0", "2500-0")
            batch.expire(keys.events, 100).xadd(keys.journal, {"data": 1}, id="9-0").xdel(keys.journal, "9-0").execute()
        expected = client.xrange(keys.events)
        assert purge_deleted(client, keys, 0)
        assert client.xrange(keys.events) == expected
        assert [client.xinfo_stream(key)["last-generated-id"] for key in (keys.events, keys.journal)] == [
            b"2500-0",
            b"9-0",
        ]
        assert client.xinfo_groups(keys.events)[0]["last-delivered-id"] == b"7-0"
        assert 0 < client.ttl(keys.events) <= 100
