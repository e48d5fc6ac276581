import asyncio
import itertools
import threading

import psutil
import pytest

from crosscam.client import AsyncSubscription, Gap, Subscription
from crosscam.errors import CrosscamError
from footage import find_free_port
from people import create_fake_jpeg, create_tracklet


def raise_alerts(running_site, count):
    running_site.add_watch(1)
    running_site.process_observations(
        *(create_tracklet(1, "door", track, 100 * track) for track in range(1, count + 1))
    )


def test_subscription_resumes_after_acknowledged_alert_and_reports_gap(running_site):
    raise_alerts(running_site, 5)
    with Subscription(running_site.redis_context.url, "pager") as alerts:
        first, _ = itertools.islice(alerts, 2)
        alerts.acknowledge(first)
    assert first.crop_jpeg == create_fake_jpeg(1)
    running_site.client.xdel(running_site.keys.alerts, running_site.client.xrange(running_site.keys.alerts)[2][0])
    with Subscription(running_site.redis_context.url, "pager") as alerts:
        assert [getattr(item, "sequence", item) for item in alerts.poll()] == [2, Gap(3, 3), 4, 5]


def test_async_subscription_shares_cursor_with_blocking_one(running_site):
    raise_alerts(running_site, 2)

    async def receive_alert():
        async with AsyncSubscription(running_site.redis_context.url, "pager") as alerts:
            alert = await anext(aiter(alerts))
            await alerts.acknowledge(alert)
            return alert.sequence

    assert asyncio.run(receive_alert()) == 1
    with Subscription(running_site.redis_context.url, "pager") as alerts:
        assert [alert.sequence for alert in alerts.poll()] == [2]


def test_subscription_survives_redis_restart(running_site):
    received = []
    with Subscription(running_site.redis_context.url, "pager") as alerts:
        assert not list(alerts.poll(wait=False))
        reader = threading.Thread(target=lambda: received.append(next(iter(alerts))), daemon=True)
        reader.start()
        probe = Subscription(running_site.redis_context.url)
        list(probe.poll(wait=False))
        psutil.Process(running_site.client.info()["process_id"]).kill()
        list(probe.poll())  # returns once Redis is back
        raise_alerts(running_site, 1)
        reader.join(30)
    assert [alert.sequence for alert in received] == [1]


def test_unreachable_server_error_omits_password():
    with pytest.raises(CrosscamError, match=r"^cannot reach Redis at redis://127") as error:
        next(iter(Subscription(f"redis://user:hunter2@127.0.0.1:{find_free_port()}")))
    assert "hunter2" not in str(error.value)
