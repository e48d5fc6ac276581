import http.client
import socket

import pytest

from crosscam_workers.runtime.heartbeat import WorkerHeartbeat
from crosscam_workers.services.metrics import serve_metrics
from footage import find_free_port


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="needs IPv6")
@pytest.mark.parametrize(("host", "clients"), [("::1", ["::1"]), ("::", ["::1", "127.0.0.1"]), ("0.0.0.0", ["::1"])])
def test_probes_are_answered_over_ipv6(running_site, host, clients):
    port, heartbeat = find_free_port(), WorkerHeartbeat(running_site.redis_context, "matcher", "test")
    with serve_metrics((host, port), [heartbeat]):
        for client in clients:
            connection = http.client.HTTPConnection(client, port, timeout=10)
            connection.request("GET", "/healthz")
            assert connection.getresponse().status == 200
