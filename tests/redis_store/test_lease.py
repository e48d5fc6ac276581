from crosscam.redis_store.lease import Lease


def test_lease_has_one_holder_and_survives_uncontested_expiry(running_site):
    first, second = (Lease(running_site.client, running_site.keys, "job", owner) for owner in "ab")
    assert (first.acquire(), second.acquire()) == (True, False)
    running_site.client.delete(running_site.keys.get_lease_key("job"))
    assert (first.renew(), second.acquire()) == (True, False)
    first.release()
    assert (second.acquire(), first.renew(), second.generation) == (True, False, 2)
