"""A seeded fault run: roles are killed with SIGKILL, and Redis too, while footage plays in real time.

Usage: faults.py SITE_FILE [KILLS] [RESTARTS] [SEED] [--kills-only]
After the kills, workers are frozen, a model hangs, the archive's disk is filled, and Redis's clock is set back and
forward. Those faults need cc and unshare.
The site's cameras are recordings that outlast the run. Two ingest workers, two matchers and a console share a Redis
whose append-only file is never rewritten: it is the record of what Redis accepted. Prints what was checked as JSON,
and exits with 1 if anything is wrong.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from fault_injection import inject_disturbances, prepare_disturbances
from fault_site import KEYS, ROLES, FaultSite

from crosscam.archive.database import Archive
from crosscam.export.identities import IdentityHistory
from crosscam.messages.alert import Alert
from crosscam.messages.codec import decode
from crosscam.messages.types import Event, Observation, Presence
from crosscam.redis_store.work_stream import scan_stream

MAX_REPORT_SECONDS = 15


def read_accepted_work(directory):
    """Return the observations and presences that Redis accepted, from its append-only file."""
    work = defaultdict(list)
    with next(directory.glob("appendonlydir/*.incr.aof")).open("rb") as file:
        for line in file:
            command = [file.read(int(file.readline()[1:]) + 2)[:-2] for _ in range(int(line[1:]))]
            if (
                command[0].upper() == b"XADD"
                and command[1] == KEYS.observations.encode()
                and command[3] in (b"data", b"presence")
            ):
                work[command[3]].append(decode(command[4], Presence if command[3] == b"presence" else Observation))
    return work[b"data"], work[b"presence"]


def check_invariants(site):
    (sent, presences), archive, weights = (
        read_accepted_work(site.directory),
        Archive(site.directory / "data"),
        Counter(),
    )
    observations = {observation.id: observation for observation in sent}
    for observation in observations.values():
        weights[observation.key] += observation.quality
    rows = archive.execute(
        "SELECT camera, track, since, identity, weight FROM sightings JOIN vectors USING (id)"
    ).fetchall()
    event_entries, alert_entries = (
        [fields for _, fields in scan_stream(site.client, key)] for key in (KEYS.events, KEYS.alerts)
    )
    events = [decode(fields[b"data"], Event) for fields in event_entries]
    alerts = [Alert.from_json(fields[b"json"]) for fields in alert_entries]
    history, tracks = IdentityHistory(events), {key[:2] for key in weights}
    appeared_tracks = [(event.camera, event.track) for event in events if event.kind == "appearance"]
    expected_alert_counts = Counter({(presence.camera, presence.track) for presence in presences} & tracks)
    alert_counts = Counter((alert.camera, alert.track) for alert in alerts if alert.when != "silent")
    checks = {
        "each observation counts once": len(rows) == len(weights)
        and all(abs(weights[row[:3]] - row[4]) < 1e-6 for row in rows),
        "each track has one appearance": sorted(appeared_tracks) == sorted(tracks),
        "each visit has one alert": alert_counts == expected_alert_counts,
        "no sequence number is missing": all(
            int(fields[b"sequence"]) == sequence
            for entries in (event_entries, alert_entries)
            for sequence, fields in enumerate(entries, 1)
        ),
        "no id is repeated": len({message.id for message in (*events, *alerts)}) == len(events) + len(alerts),
        "the archive agrees with the events": all(
            history.identities(*row[:2], np.array([row[2]]))[0] == row[3] for row in rows
        ),
        "the archive passes its integrity check": archive.fetch_value("PRAGMA integrity_check") == "ok"
        and not archive.fetch_value("PRAGMA foreign_key_check"),
        "nothing is a dead letter": not site.client.xlen(KEYS.dead_letters),
        "no role crashed": "Traceback" not in (site.directory / "log").read_text(),
    }
    counts = {"observations": len(observations), "sent twice": len(sent) - len(observations)}
    return counts | {
        "events": len(events),
        "alerts": len(alerts),
        "tracks with a missing alert": sorted(expected_alert_counts - alert_counts),
        "tracks with a surplus alert": sorted(alert_counts - expected_alert_counts),
        "failed": [name for name, has_passed in checks.items() if not has_passed],
    }


def main(site_file, kills=100, restarts=10, seed=0, *, injects_disturbances):
    rng, takeover_seconds = random.Random(seed), []
    faults = ["redis"] * restarts + [rng.randrange(len(ROLES)) for _ in range(kills)]
    rng.shuffle(faults)
    with tempfile.TemporaryDirectory() as directory:
        site = FaultSite(
            Path(site_file), Path(directory), *(prepare_disturbances(Path(directory)) if injects_disturbances else ())
        )
        try:
            site.wait_until(lambda: all(map(site.has_joined, range(len(ROLES)))) and site.client.xlen(KEYS.alerts))
            for number, name in enumerate(faults):
                site.wait_until(site.client.ping if name == "redis" else lambda name=name: site.has_joined(name))
                time.sleep(rng.uniform(0, 1))
                if is_timed := number % 4 == 0 and name != "redis":  # untimed kills may occur during a takeover
                    site.wait_until(lambda: site.is_served() and all(map(site.has_joined, range(len(ROLES)))))
                started = time.monotonic()
                site.restart_process(name)
                if is_timed:
                    site.wait_until(site.is_served)
                    takeover_seconds.append(time.monotonic() - started)
            report_seconds = inject_disturbances(site) if injects_disturbances else {}
            site.wait_until(site.is_served)
            site.stop_role("ingest")
            site.wait_until(lambda: not site.client.xlen(KEYS.observations))
            site.stop_role("matcher")
            site.wait_until(lambda: not site.client.xlen(KEYS.journal))
            site.stop_role("console")
            report = check_invariants(site) | {"slowest takeover": round(max(takeover_seconds, default=0), 1)}
            report["seconds until reported"] = report_seconds
            report["failed"] += [
                f"{name} is reported in time"
                for name, seconds in report_seconds.items()
                if seconds > MAX_REPORT_SECONDS
            ]
        finally:
            for process in site.processes.values():
                process.kill()
                process.wait()
            if injects_disturbances:
                subprocess.run(["umount", "--lazy", Path(directory, "data")], check=True)
    print(json.dumps(report))
    sys.exit(bool(report["failed"]))


if __name__ == "__main__":
    arguments = [argument for argument in sys.argv[1:] if not argument.startswith("--")]
    if "--kills-only" not in sys.argv and "--in-namespace" not in sys.argv:  # mounting needs a namespace of its own
        os.execvp("unshare", ["unshare", "-rm", sys.executable, *sys.argv, "--in-namespace"])
    main(arguments[0], *map(int, arguments[1:]), injects_disturbances="--kills-only" not in sys.argv)
