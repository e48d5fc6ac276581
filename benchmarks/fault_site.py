"""A site of separate processes on one Redis, for faults.py."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import redis
import yaml
from processes import COMMAND

from crosscam.redis_store.clock import SiteClock
from crosscam.redis_store.connection import open_client
from crosscam.redis_store.keys import Keys
from crosscam.redis_store.worker_reports import read_cameras, read_workers
from crosscam_workers.runtime.private_redis import find_server_program

KEYS = Keys("site")
ROLES = ("ingest", "ingest", "matcher", "matcher", "console")


class FaultSite:
    def __init__(self, site_file, directory, redis_variables=None, role_variables=None):
        self._redis_variables, self._role_variables = redis_variables or {}, role_variables or {}
        settings = yaml.safe_load(site_file.read_bytes())
        (directory / "site.yaml").write_text(
            yaml.safe_dump(settings | {"rules": [{"when": "enters"}], "alerts": {"visit_gap_seconds": 1e-3}})
        )
        self.directory, self.url, self.camera_count = (
            directory,
            f"unix://{directory}/redis.sock",
            len(settings["cameras"]),
        )
        self.client, self.log = open_client(self.url), (directory / "log").open("w")
        self.processes = {"redis": self._start_process("redis")}
        self.wait_until(self.client.ping)
        self.processes |= {index: self._start_process(index) for index in range(len(ROLES))}

    def _start_process(self, name):
        if name == "redis":
            options = "--port 0 --unixsocket redis.sock --appendonly yes --auto-aof-rewrite-percentage 0 --save"
            command = [find_server_program(), *options.split(), ""]
        else:
            command = [COMMAND, ROLES[name], "--config", "site.yaml", "--redis", self.url, "--data-dir", "data"]
            command += ["--listen", "0"] * (ROLES[name] == "console")
        variables = os.environ | (self._redis_variables if name == "redis" else self._role_variables)
        return subprocess.Popen(command, cwd=self.directory, env=variables, stdout=self.log, stderr=self.log)

    def restart_process(self, name):
        self.processes[name].kill()
        self.processes[name].wait()
        self.processes[name] = self._start_process(name)

    def wait_until(self, condition, timeout_seconds=300):
        """Poll `condition`, and restart exited roles as a service manager would."""
        deadline = time.monotonic() + timeout_seconds
        while time.monotonic() < deadline:
            with suppress(redis.RedisError):
                if condition():
                    return
            for name in [name for name, process in self.processes.items() if process.poll() is not None]:
                self.restart_process(name)
            time.sleep(0.1)
        sys.exit(f"timed out:\n{(self.directory / 'log').read_text()[-3000:]}")

    def get_time(self):
        return SiteClock(self.client, KEYS)()

    def list_workers(self):
        return read_workers(self.client, KEYS, self.get_time())

    def has_joined(self, name):
        return any(worker.process == self.processes[name].pid for worker in self.list_workers())

    def wait_until_healthy(self):
        def is_healthy():
            is_idle = all(worker.state in ("active", "standby") for worker in self.list_workers())
            cameras = read_cameras(self.client, KEYS, self.get_time()).values()
            is_live = all(camera.state == "live" for camera in cameras)
            return is_idle and is_live and self.is_served() and all(map(self.has_joined, range(len(ROLES))))

        self.wait_until(is_healthy)
        time.sleep(3)  # cameras are rebalanced after a worker joins
        self.wait_until(is_healthy)

    def is_served(self):
        """Return whether live processes hold every camera and the matcher's lease."""
        live_pids = {process.pid for process in self.processes.values()}
        workers = {worker.name for worker in self.list_workers() if worker.process in live_pids}
        served = [
            report for report in read_cameras(self.client, KEYS, self.get_time()).values() if report.worker in workers
        ]
        return (
            len(served) == self.camera_count
            and (self.client.get(KEYS.get_lease_key("matcher")) or b"").decode() in workers
        )

    def stop_role(self, role):
        for name in [name for name in self.processes if role == (name if name == "redis" else ROLES[name])]:
            process = self.processes.pop(name)
            process.terminate()
            process.wait()
