import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import pytest
import redis
import typer
import yaml
from prometheus_client.parser import text_string_to_metric_families

from conftest import COMMAND
from crosscam.redis_store.keys import Keys
from crosscam_workers.cli.main import app
from crosscam_workers.cli.server_options import parse_address
from footage import find_free_port

DEPLOY_DIRECTORY = Path(__file__).parents[1] / "deploy"
PASSWORD = "p@ss:/w%41rd #?&+$'\"é"
KEYS, OTHER_KEYS = Keys("depot"), Keys("depot2")
ROLES = ("console", "matcher", "ingest")


def iterate_command_lines():
    for path in DEPLOY_DIRECTORY.glob("Dockerfile*"):
        yield json.loads(re.search(r"^CMD (.*)", path.read_text(), re.MULTILINE)[1])
    for path in DEPLOY_DIRECTORY.glob("systemd/*.service"):
        yield shlex.split(re.search(r"^ExecStart=\S*/crosscam (.*)", path.read_text(), re.MULTILINE)[1])
    containers = list(yaml.safe_load((DEPLOY_DIRECTORY / "compose.yaml").read_text())["services"].values())
    for path in DEPLOY_DIRECTORY.glob("kubernetes/*.yaml"):
        deployments = [
            manifest for manifest in yaml.safe_load_all(path.read_text()) if manifest["kind"] == "Deployment"
        ]
        containers += [
            container for manifest in deployments for container in manifest["spec"]["template"]["spec"]["containers"]
        ]
    yield from (
        container.get("args") or container["command"]
        for container in containers
        if "crosscam" in container.get("image", "")
    )


def test_deployment_command_lines_parse():
    cli, command_lines = typer.main.get_command(app), list(iterate_command_lines())
    assert sorted(line[0] for line in command_lines) == sorted(["--help", "--help", "run", *ROLES * 3])
    for name, *arguments in (line for line in command_lines if line != ["--help"]):
        options = cli.commands[name].make_context(name, arguments).params
        assert options["data_directory"]
        assert parse_address(options["metrics_address"])


def test_console_stays_ready_while_redis_is_down():
    assert "readinessProbe" not in (DEPLOY_DIRECTORY / "kubernetes" / "role.patch.yaml").read_text()
    paths = {}
    for role in ROLES:
        deployment = next(yaml.safe_load_all((DEPLOY_DIRECTORY / "kubernetes" / f"{role}.yaml").read_text()))
        paths[role] = deployment["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"]
    assert paths == {"console": "/healthz", "matcher": "/readyz", "ingest": "/readyz"}


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
def test_loss_alerts_fire_for_counters_that_start_above_zero(tmp_path):
    counters = ("journal_gaps", "dropped_messages", "dead_letters", "evicted_sightings")
    series = [{"series": f"crosscam_{name}_total", "values": "1+0x5"} for name in counters]
    firing = {"expr": 'count(ALERTS{alertstate="firing", alertname!="CrosscamAbsent"})', "eval_time": "3m"}
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [firing | {"exp_samples": [{"value": 4}]}]}
    content = {"rule_files": [str(DEPLOY_DIRECTORY / "monitoring" / "rules.yaml")], "tests": [test]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump(content))
    result = subprocess.run(["promtool", "test", "rules", tmp_path / "test.yaml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def run_configure(directory, *arguments):
    command = [sys.executable, DEPLOY_DIRECTORY / "configure.py", "--folder", directory, *arguments]
    return subprocess.run(command, env=os.environ | {"WORKER_PASSWORD": PASSWORD}, capture_output=True, text=True)


def test_secrets_are_private_and_never_overwritten(tmp_path):
    directory = tmp_path / "local"
    assert run_configure(directory).returncode == 0
    token = (directory / "console.env").read_text()
    assert [path.stat().st_mode & 0o077 for path in (directory, *directory.glob("*.env"))] == [0] * 5
    assert "File exists" in run_configure(directory).stderr
    assert (directory / "console.env").read_text() == token


def test_configure_rejects_site_name_with_acl_wildcard(tmp_path):
    assert "part of an ACL pattern" in run_configure(tmp_path / "local", "--site", "*").stderr
    assert not (tmp_path / "local").exists()


def wait_until_reachable(condition):
    deadline = time.monotonic() + 300
    while True:
        with suppress(redis.ConnectionError, httpx.TransportError):
            if condition():
                return
        assert time.monotonic() < deadline
        time.sleep(0.2)


@contextmanager
def start_process(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@dataclass
class TlsRedisServer:
    """A Redis server with the shipped configuration and ACL, which accepts only TLS connections."""

    directory: Path
    port: int = field(default_factory=find_free_port)
    stack: ExitStack = field(default_factory=ExitStack)

    def read_environment(self, name):
        return dict([(self.directory / "local" / f"{name}.env").read_text().strip().split("=", 1)])

    def connect_user(self, user):
        return self.stack.enter_context(redis.Redis.from_url(self.read_environment(user)["CROSSCAM_REDIS"]))

    def start(self):
        options = {
            "aclfile": self.directory / "local" / "redis.acl",
            "dir": self.directory,
            "bind": "127.0.0.1",
            "port": 0,
        }
        options |= {
            "tls-port": self.port,
            "tls-cert-file": self.directory / "cert",
            "tls-key-file": self.directory / "key",
        }
        options |= {"tls-auth-clients": "no", "loglevel": "warning"}
        arguments = [part for name, value in options.items() for part in (f"--{name}", value)]
        process = self.stack.enter_context(start_process("redis-server", DEPLOY_DIRECTORY / "redis.conf", *arguments))
        admin = self.connect_user("admin")
        wait_until_reachable(lambda: process.poll() is not None or admin.ping())
        assert process.returncode is None


@pytest.fixture
def server(tmp_path):
    if not (shutil.which("redis-server") and shutil.which("openssl")):
        pytest.skip("needs redis-server and openssl")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -days 1"
    names = "-subj /CN=redis -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), *names.split()], cwd=tmp_path, check=True, capture_output=True)
    server = TlsRedisServer(tmp_path)
    url = f"rediss://127.0.0.1:{server.port}?ssl_ca_certs={tmp_path / 'cert'}"
    run_configure(tmp_path / "local", "--site", KEYS.site, "--redis", url).check_returncode()
    with server.stack:
        server.start()
        yield server


def test_acl_denies_commands_outside_user_scope(server):
    worker, subscriber = server.connect_user("worker"), server.connect_user("subscriber")
    for user, *command in (
        (worker, "XLEN", OTHER_KEYS.alerts),
        (worker, "PUBLISH", OTHER_KEYS.alerts, "x"),
        (worker, "EVAL", "#!lua\nreturn redis.call('XLEN', ARGV[1])", 1, KEYS.holders, OTHER_KEYS.alerts),
        (worker, "SCAN", 0),
        (worker, "FLUSHALL"),
        (worker, "CONFIG", "GET", "dir"),
        (subscriber, "XLEN", OTHER_KEYS.alerts),
        (subscriber, "SUBSCRIBE", OTHER_KEYS.alerts),
        (subscriber, "SUBSCRIBE", KEYS.get_preview_channel("door")),
        (subscriber, "XLEN", KEYS.observations),
        (subscriber, "HGET", KEYS.gallery, "header"),
        (subscriber, "HSET", KEYS.alerts, "a", "b"),
        (subscriber, "XADD", KEYS.alerts, "*", "json", "{}"),
    ):
        with pytest.raises(redis.ResponseError, match=r"(?i)permission|can't access"):
            user.execute_command(*command)
    assert subscriber.xread({KEYS.events: 0}) == []
    anonymous_client = redis.Redis(
        "127.0.0.1", server.port, ssl=True, ssl_ca_certs=server.directory / "cert", retry=None
    )
    with anonymous_client, pytest.raises(redis.AuthenticationError):
        anonymous_client.ping()


def test_lua_script_writes_survive_redis_restart(server):
    """Redis replays transactions from its log as the default user, and drops them if that user has no rights."""
    script = "redis.call('SET', KEYS[1], 'a') redis.call('SET', KEYS[2], 'b')"
    server.connect_user("worker").eval(script, 2, KEYS.settings, KEYS.counters)
    server.stack.close()
    server.start()
    assert server.connect_user("worker").mget(KEYS.settings, KEYS.counters) == [b"a", b"b"]


def list_monitored_metrics():
    (group,) = yaml.safe_load((DEPLOY_DIRECTORY / "monitoring" / "rules.yaml").read_text())["groups"]
    panels = json.loads((DEPLOY_DIRECTORY / "monitoring" / "dashboard.json").read_text())["panels"]
    queries = [*group["rules"], *(target for panel in panels for target in panel["targets"])]
    return {name for query in queries for name in re.findall(r"\b(?:crosscam|process)_\w+", query["expr"])}


def test_roles_run_within_acl_and_serve_monitored_metrics(
    server, write_site_file, scene_videos, run_crosscam, tmp_path
):
    config = write_site_file(scene_videos[0], name=KEYS.site, device="cpu", rules=[{"when": "enters"}])
    site_options = "--config", config, "--data-dir", tmp_path / "data"
    ports = {name: find_free_port() for name in (*ROLES, "api")}
    token, served_metrics, previews = server.read_environment("console"), set(), []
    http_client = server.stack.enter_context(httpx.Client(trust_env=False, timeout=60))

    def send_get(name, path, **headers):
        return http_client.get(f"http://127.0.0.1:{ports[name]}{path}", headers=headers)

    def start_role(role, *options):
        environment = os.environ | server.read_environment("worker") | token
        return server.stack.enter_context(
            start_process(COMMAND, role, *site_options, "--metrics", ports[role], *options, env=environment)
        )

    def collect_samples_and_check_exit():
        preview = send_get("api", "/api/preview?camera=entrance", authorization=f"Bearer {token['CROSSCAM_TOKEN']}")
        previews.append(preview.raise_for_status().json())
        for role in ROLES:
            with suppress(httpx.TransportError):
                families = text_string_to_metric_families(send_get(role, "/metrics").text)
                served_metrics.update(sample.name for family in families for sample in family.samples)
        return ingest.poll() is not None

    def run_json(user, *arguments):
        result = run_crosscam(*arguments, *site_options, "--json", env=os.environ | server.read_environment(user))
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    console, matcher = start_role("console", "--listen", ports["api"]), start_role("matcher")
    wait_until_reachable(
        lambda: console.poll() or matcher.poll() or all(send_get(role, "/readyz").is_success for role in ROLES[:2])
    )
    assert (console.returncode, matcher.returncode) == (None, None)
    ingest, admin = start_role("ingest"), server.connect_user("admin")
    wait_until_reachable(collect_samples_and_check_exit)
    wait_until_reachable(lambda: admin.xlen(KEYS.observations) == admin.xlen(KEYS.journal) == 0)
    assert ingest.returncode == 0
    assert any(previews)
    assert {"crosscam_role_state", "crosscam_frames_total"} <= list_monitored_metrics()
    assert {
        name for name in list_monitored_metrics() - served_metrics if sys.platform == "linux" or "crosscam" in name
    } == set()

    workers = run_json("worker", "status")["workers"]
    assert {(worker["role"], worker["state"]) for worker in workers} == {("archivist", "active"), ("matcher", "active")}
    alerts = run_json("subscriber", "alerts", "--name", "pager")
    assert {(alert["rule"], alert["camera"]) for alert in alerts} == {("enters", "entrance")}
    assert admin.hexists(KEYS.subscribers, "pager")
    identity = alerts[-1]["identity"]
    assert run_json("worker", "watch", "add", "--identity", identity)["identity"] == identity
    erased = run_json("worker", "forget", identity)
    assert erased["appearances"] and erased["alerts"] and erased["redis_rewritten"]
    assert admin.scard(KEYS.watchlist) == 0
    (notice,) = run_json("subscriber", "alerts", "--name", "pager")
    assert (notice["when"], identity in notice["erased_identities"]) == ("forget", True)

    for role in (console, matcher):
        role.terminate()
    assert (console.wait(), matcher.wait()) == (0, 0)
    assert admin.execute_command("ACL", "LOG") == []
