"""Commands that cannot share a data directory are refused."""

import pytest

from crosscam.errors import SiteRunningError
from crosscam_workers.runtime.locks import lock_for_run
from crosscam_workers.runtime.private_redis import start_private_redis
from crosscam_workers.runtime.site_storage import SiteStorage
from running import create_synthetic_site


def test_second_run_on_directory_is_refused(tmp_path):
    with lock_for_run(tmp_path), pytest.raises(SiteRunningError), lock_for_run(tmp_path):
        pass


def test_writer_on_another_redis_is_refused(tmp_path, redis_url):
    site = create_synthetic_site()
    with start_private_redis() as other_url:
        first, second = SiteStorage(tmp_path, redis_url, site), SiteStorage(tmp_path, other_url, site)
        with first.open_redis(create=True) as first_hub, second.open_redis(create=True) as second_hub:
            with (
                first.open_writable_archive(first_hub, site),
                pytest.raises(SiteRunningError),
                second.open_writable_archive(second_hub, site),
            ):
                pass
            with second.open_writable_archive(second_hub, site) as archive:
                assert archive.get_metadata("redis address") == other_url
