"""Send a site's alerts to a webhook, each as a signed POST of its JSON.

    export CROSSCAM_REDIS=redis://site-subscriber:PASSWORD@localhost:6379
    export WEBHOOK_SECRET=whsec_$(openssl rand -base64 32)    # the receiver needs the same
    python webhook.py https://example.org/alerts [--name webhook] [--site site]

Requests are signed according to the Standard Webhooks specification. `webhook-signature` is `v1,` followed by the
base64 HMAC-SHA256 of `<webhook-id>.<webhook-timestamp>.<body>`, keyed with the decoded secret. The receiver should
verify it, reject an old timestamp, and ignore a repeated `webhook-id`, since delivery is at least once.

An alert with `withdraws` set retracts an earlier alert. An alert whose `when` is `forget` reports an erasure: the
receiver must delete the alerts in `erased_alerts`, and all other data about the identities in `erased_identities`.

Alerts are sent in order, and each is acknowledged only after a 2xx response. After a restart, the same `--name`
resumes at the first undelivered alert; a new name starts at the oldest alert in Redis. Run one process per name.

- A network error, 408, 429 or 5xx is retried indefinitely, with exponential backoff of up to 60 s.
- Any other response, including a redirect, exits with status 1 and leaves the alert unacknowledged.
- Alerts that expired or were erased before delivery are reported on standard error, by sequence number.
"""

import argparse
import base64
import hmac
import logging
import os
import random
import re
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit, urlunsplit

from crosscam.client import Alert, Gap, Subscription
from crosscam.errors import CrosscamError

log = logging.getLogger("webhook")
TIMEOUT_SECONDS, INITIAL_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 15, 0.25, 60.0
MIN_KEY_BYTES = 24


class WebhookClient:
    """Uses `http.client` because it follows no redirects, and an alert contains an image of a person."""

    def __init__(self, url: str, secret: str) -> None:
        try:
            self._key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
        except ValueError:
            self._key = b""
        if len(self._key) < MIN_KEY_BYTES:
            raise CrosscamError(f"WEBHOOK_SECRET must be whsec_ and the base64 of {MIN_KEY_BYTES} or more bytes")
        try:
            parts = urlsplit(url)
            if not (parts.hostname and re.fullmatch(r"https?://[!-~]+", url)) or "@" in parts.netloc:
                raise ValueError
            connection_class = HTTPSConnection if parts.scheme == "https" else HTTPConnection
            self._connection = connection_class(
                parts.hostname, parts.port or connection_class.default_port, timeout=TIMEOUT_SECONDS
            )
        except ValueError:
            raise CrosscamError(
                "expected a URL like https://host/path, percent-encoded and without credentials"
            ) from None
        self._path = urlunsplit(("", "", parts.path or "/", parts.query, ""))

    def deliver_alert(self, alert: Alert) -> None:
        """Send `alert`, retrying transient failures, until the receiver accepts it."""
        backoff_seconds = INITIAL_BACKOFF_SECONDS
        while True:
            try:
                status_code = self._post_alert(alert)
            except (OSError, HTTPException) as error:
                failure = repr(error)
            else:
                if 200 <= status_code < 300:
                    return
                failure = f"the receiver returned status {status_code}"
                if status_code not in (408, 429) and status_code < 500:
                    raise CrosscamError(f"alert {alert.id}: {failure}; it is sent again at the next start")
            log.warning("alert %s: %s; retrying", alert.id, failure)
            time.sleep(backoff_seconds * random.uniform(0.5, 1))
            backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)

    def _post_alert(self, alert: Alert) -> int:
        body, timestamp = alert.to_json(), str(int(time.time()))
        signature = hmac.digest(self._key, f"{alert.id}.{timestamp}.{body}".encode(), "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": alert.id,
            "webhook-timestamp": timestamp,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        with closing(self._connection) as connection:
            connection.request("POST", self._path, body.encode(), headers)
            return connection.getresponse().status


def forward_alerts(subscription: Subscription, webhook: WebhookClient) -> None:
    for item in subscription:
        if isinstance(item, Gap):
            log.warning("alerts %d to %d expired or were erased before they were sent", item.first, item.last)
        else:
            webhook.deliver_alert(item)
            subscription.acknowledge(item)
            log.info("delivered alert %s", item.id)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("--name", default="webhook", help="The name under which Redis stores the read position.")
    parser.add_argument("--site", default="site", help="The `name` in the site file.")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    try:
        webhook = WebhookClient(options.url, os.environ.get("WEBHOOK_SECRET", ""))
        if not (redis_url := os.environ.get("CROSSCAM_REDIS")):
            raise CrosscamError("set CROSSCAM_REDIS to the URL of the site's Redis")
        with Subscription(redis_url, options.name, site=options.site) as subscription, suppress(KeyboardInterrupt):
            forward_alerts(subscription, webhook)
    except CrosscamError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
