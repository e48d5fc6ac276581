"""Faults that kill no process: frozen workers, a hung model, clock steps and a full disk."""

import contextlib
import subprocess
import time
from functools import partial
from pathlib import Path

import psutil
from fault_site import KEYS, ROLES

from crosscam.redis_store.worker_reports import read_cameras

CLOCK_SHIM = Path(__file__).parents[1] / "tests" / "clock_shim.c"


def prepare_disturbances(directory):
    """Put the data directory on a small file system. Return the environment variables for Redis and for the roles."""
    (directory / "data").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m,mode=700", "tmpfs", directory / "data"], check=True)
    library, shift_link = directory / "shift.so", f'-DSHIFT_LINK="{directory / "shift"}"'
    subprocess.run(["cc", "-shared", "-fPIC", shift_link, "-o", library, CLOCK_SHIM], check=True)
    hung_model = {"PYTHONPATH": str(Path(__file__).with_name("hung_model")), "HANG_TRIGGER_DIRECTORY": str(directory)}
    return {"LD_PRELOAD": str(library)}, hung_model


def find_busy_worker(site, role):
    """Return the report and the process of the worker that has a camera, or the matcher's lease."""
    if role == "ingest":
        name = next(iter(read_cameras(site.client, KEYS, site.get_time()).values())).worker
    else:
        name = site.client.get(KEYS.get_lease_key(role)).decode()
    worker = next(worker for worker in site.list_workers() if worker.name == name)
    return worker, psutil.Process(worker.process)


def wait_until_reported(site, worker):
    """Return the seconds until `crosscam status` stops showing the worker as active."""
    started = time.monotonic()
    site.wait_until(lambda: all(other.name != worker.name or other.state != "active" for other in site.list_workers()))
    return time.monotonic() - started


def wait_for_new_event(site):
    last = site.client.xrevrange(KEYS.events, count=1)
    site.wait_until(lambda: site.client.xrevrange(KEYS.events, count=1) != last, timeout_seconds=90)


def freeze_worker(role, site):
    worker, process = find_busy_worker(site, role)
    processes = [process, *process.children()]
    for member_process in processes:
        member_process.suspend()
    seconds = wait_until_reported(site, worker)
    wait_for_new_event(site)
    for member_process in processes:
        member_process.resume()
    return seconds


def freeze_analysis(site):
    worker, process = find_busy_worker(site, "ingest")
    process.children()[0].suspend()
    return wait_until_reported(site, worker)


def hang_model(site):
    """Restart the workers, since an earlier stall has doubled the timeout of one, then make a model hang."""
    for name in [name for name, role in enumerate(ROLES) if role == "ingest"]:
        site.restart_process(name)
    site.wait_until_healthy()
    wait_for_new_event(site)
    worker, process = find_busy_worker(site, "ingest")
    (site.directory / str(process.children()[0].pid)).touch()
    return wait_until_reported(site, worker)


def step_clock(shift_seconds, site):
    (site.directory / "next").symlink_to(str(shift_seconds))
    (site.directory / "next").replace(site.directory / "shift")
    site.wait_until(lambda: abs(site.client.time()[0] - time.time() - shift_seconds) < 5, timeout_seconds=30)
    time.sleep(5)  # events already in flight would not show that analysis continues


def fill_disk(site):
    filler = site.directory / "data" / "filler"
    with contextlib.suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(2**16))
    started = time.monotonic()
    site.wait_until(lambda: any("disk" in (worker.problem or "") for worker in site.list_workers()))
    seconds = time.monotonic() - started
    wait_for_new_event(site)
    filler.unlink()
    return seconds


def inject_disturbances(site):
    """Return the seconds until each fault was reported. After each, the site must recover and raise a new event."""
    report_seconds = {}
    for name, inject in {
        "frozen ingest worker": partial(freeze_worker, "ingest"),
        "frozen matcher": partial(freeze_worker, "matcher"),
        "frozen analysis process": freeze_analysis,
        "hung model": hang_model,
        "full disk": fill_disk,
        "clock set back": partial(step_clock, -600),
        "clock set forward": partial(step_clock, 600),
    }.items():
        site.wait_until_healthy()
        if (seconds := inject(site)) is not None:
            report_seconds[name] = round(seconds, 1)
        wait_for_new_event(site)
    return report_seconds
