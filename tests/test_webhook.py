import base64
import hashlib
import hmac
import os
import subprocess
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from queue import Queue

import pytest
import redis

from crosscam.client import Alert
from crosscam.redis_store.keys import Keys

SCRIPT_PATH = Path(__file__).parents[1] / "examples" / "webhook.py"
SIGNING_KEY, DISCONNECT, TIMEOUT_SECONDS = bytes(range(32)), 0, 60


class WebhookReceiver(HTTPServer):
    """Blocks each request until the test supplies its status code."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook?from=crosscam"
        self.requests, self.status_codes = Queue(), Queue()

    def receive_alert(self):
        """Return the alert of the next request, after verifying its signature."""
        path, headers, body = self.requests.get(timeout=TIMEOUT_SECONDS)
        signed_content = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        assert (
            headers["webhook-signature"]
            == "v1," + base64.b64encode(hmac.new(SIGNING_KEY, signed_content, hashlib.sha256).digest()).decode()
        )
        alert = Alert.from_json(body)
        assert (path, headers["webhook-id"]) == ("/hook?from=crosscam", alert.id)
        return alert

    def respond_with(self, *statuses):
        alerts = []
        for status in statuses:
            alerts.append(self.receive_alert())
            self.status_codes.put(status)
        return alerts


class RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.put((self.path, self.headers, self.rfile.read(int(self.headers["content-length"] or 0))))
        if (status := self.server.status_codes.get(timeout=TIMEOUT_SECONDS)) != DISCONNECT:
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def do_GET(self):
        self.do_POST()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver():
    with WebhookReceiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.status_codes.put(DISCONNECT)
        server.shutdown()


@pytest.fixture
def publish_alerts(redis_url):
    def append_alerts(*sequence_numbers):
        alerts = [
            Alert(f"a{number}", "door", "enters", "Tür", 1.0, 0.9, crop_jpeg=b"\xff", sequence=number)
            for number in sequence_numbers
        ]
        with redis.Redis.from_url(redis_url) as client:
            for alert in alerts:
                client.xadd(Keys("depot").alerts, {"sequence": alert.sequence, "json": alert.to_json()})
        return alerts

    return append_alerts


@pytest.fixture
def start_webhook(redis_url, receiver):
    def start_process(url=receiver.url, **overrides):
        environment = {"CROSSCAM_REDIS": redis_url, "WEBHOOK_SECRET": "whsec_" + base64.b64encode(SIGNING_KEY).decode()}
        command = [sys.executable, SCRIPT_PATH, url, "--site", "depot"]
        process = subprocess.Popen(command, env=os.environ | environment | overrides, stderr=subprocess.PIPE, text=True)
        processes.enter_context(process)
        processes.callback(process.kill)
        return process

    with ExitStack() as processes:
        yield start_process


def test_transient_failures_are_retried_before_next_alert(start_webhook, receiver, publish_alerts):
    first, second, third = publish_alerts(1, 2, 3)
    start_webhook()
    assert receiver.respond_with(DISCONNECT, 503, 200, 429, 408, 204, 200) == [first] * 3 + [second] * 3 + [third]


def test_restart_resends_unacknowledged_alert_and_reports_gap(start_webhook, receiver, publish_alerts):
    first, second, fifth = publish_alerts(1, 2, 5)
    process = start_webhook()
    assert [*receiver.respond_with(200), receiver.receive_alert()] == [first, second]
    process.kill()
    process.wait()
    receiver.status_codes.put(DISCONNECT)
    process = start_webhook()
    assert receiver.respond_with(200, 200) == [second, fifth]
    process.kill()
    assert "alerts 3 to 4 expired or were erased" in process.stderr.read()


@pytest.mark.parametrize("status", [302, 307, 401])
def test_rejection_or_redirect_exits_without_acknowledging(start_webhook, receiver, publish_alerts, status):
    first, _ = publish_alerts(1, 2)
    process = start_webhook()
    receiver.respond_with(status)
    assert process.wait(TIMEOUT_SECONDS) == 1
    assert f"alert a1: the receiver returned status {status}" in process.stderr.read()
    assert receiver.requests.empty()
    start_webhook()
    assert receiver.receive_alert() == first


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"WEBHOOK_SECRET": "not base64"}, "WEBHOOK_SECRET must be"),
        ({"CROSSCAM_REDIS": ""}, "set CROSSCAM_REDIS"),
        ({"url": "no scheme"}, "expected a URL like"),
    ],
)
def test_invalid_configuration_prints_one_error_line(start_webhook, overrides, expected_message):
    process = start_webhook(**overrides)
    assert process.wait(TIMEOUT_SECONDS) == 1
    (line,) = process.stderr
    assert expected_message in line
