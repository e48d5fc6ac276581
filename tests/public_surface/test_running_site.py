"""Metric names and the fields of HTTP responses, from the three role processes of a running site."""

import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from conftest import COMMAND

TOKEN = "token-for-public-surface-tests"
STARTUP_TIMEOUT_SECONDS = 600


def allocate_addresses(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]


def describe_metrics(role, address):
    text = httpx.get(f"http://{address}/metrics", timeout=60).raise_for_status().text
    for family in text_string_to_metric_families(text):
        for sample in family.samples if family.name.startswith("crosscam_") else ():
            yield f"{role} {sample.name}{{{','.join(sorted(sample.labels))}}} {family.type}"


def describe_json(value, path):
    if isinstance(value, list):
        for item in value:
            yield from describe_json(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith(".counts"):  # the counts are pinned as metrics
        for name, child in value.items():
            yield f"{path}.{name}"
            yield from describe_json(child, f"{path}.{name}")


def wait_for_first_identity(api, processes):
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while time.monotonic() < deadline and all(process.poll() is None for process in processes):
        with suppress(httpx.TransportError):
            if people := api.get("people").raise_for_status().json():
                return people[0]["identity"]
        time.sleep(0.2)
    pytest.fail(f"no identity was archived; exit codes: {[process.poll() for process in processes]}")


def test_metrics_and_http_responses_match_snapshot(
    scene_videos, write_site_file, redis_url, tmp_path, monkeypatch, assert_snapshot
):
    monkeypatch.setenv("CROSSCAM_TOKEN", TOKEN)
    console_address, *addresses = allocate_addresses(4)
    metrics_addresses = dict(zip(("ingest", "matcher", "console"), addresses, strict=True))
    options = ["--config", write_site_file(scene_videos[0]), "--redis", redis_url, "--data-dir", tmp_path / "data"]
    with ExitStack() as stack:
        processes = []
        for role, address in metrics_addresses.items():
            listen = ["--listen", console_address] if role == "console" else []
            processes.append(
                stack.enter_context(subprocess.Popen([COMMAND, role, *options, "--metrics", address, *listen]))
            )
            stack.callback(processes[-1].terminate)
        headers = {"Authorization": f"Bearer {TOKEN}"}
        api = stack.enter_context(httpx.Client(base_url=f"http://{console_address}/api/", headers=headers, timeout=60))
        identity = wait_for_first_identity(api, processes)
        responses = {
            "POST /api/search ": api.post("search", json={"identity": identity}),
            "POST /api/watchlist ": api.post("watchlist", json={"identity": identity, "label": "test"}),
        }
        for route in ("status", "people", "people/{identity}", "watchlist"):
            responses[f"GET /api/{route} "] = api.get(route.format(identity=identity))
        metrics = [line for role, address in metrics_addresses.items() for line in describe_metrics(role, address)]
    assert_snapshot("metrics", metrics)
    fields = [
        line for route, reply in responses.items() for line in describe_json(reply.raise_for_status().json(), route)
    ]
    assert_snapshot("http_responses", fields)
