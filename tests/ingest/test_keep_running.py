import subprocess
from pathlib import Path

import pytest
import yaml

from conftest import COMMAND
from crosscam.redis_store.worker_reports import read_cameras
from crosscam_workers.runtime.redis_context import open_redis_context
from footage import wait_until

DEPLOY_DIRECTORY = Path(__file__).parents[2] / "deploy"


def test_deployments_that_always_restart_ingest_keep_it_running():
    compose = yaml.safe_load((DEPLOY_DIRECTORY / "compose.yaml").read_text())
    deployment = yaml.safe_load((DEPLOY_DIRECTORY / "kubernetes" / "ingest.yaml").read_text())
    assert "--keep-running" in compose["services"]["ingest"]["command"]
    assert "--keep-running" in deployment["spec"]["template"]["spec"]["containers"][0]["args"]


def test_ingest_keeps_running_after_recordings_end(write_site_file, scene_videos, redis_url):
    command = [COMMAND, "ingest", "--config", write_site_file(scene_videos[0]), "--redis", redis_url, "--keep-running"]
    with open_redis_context(redis_url, "site", None) as context, subprocess.Popen(command) as process:

        def list_states():
            return [report.state for report in read_cameras(context.client, context.keys, context.clock()).values()]

        try:
            wait_until(lambda: list_states() == ["ended"] or process.poll() is not None)
            message_count = context.store.count_work_entries()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(8)
            assert list_states() == ["ended"]
            assert context.store.count_work_entries() < 1.1 * message_count
        finally:
            process.terminate()
    assert process.returncode == 0
