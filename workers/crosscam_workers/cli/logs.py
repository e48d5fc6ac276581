"""Logging to standard error, as plain text or JSON lines."""

import json
import logging
from datetime import UTC, datetime

from crosscam_workers.cli.output import stderr_console


class _ConsoleHandler(logging.Handler):
    """Prints through the rich console, so that a record does not overwrite a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        stderr_console.print(record.getMessage())


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        return json.dumps(
            {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": super().format(record)}
        )


def configure_logging(as_json: bool = False) -> None:
    handler = logging.StreamHandler() if as_json else _ConsoleHandler()
    handler.setFormatter(_JsonFormatter())
    logger = logging.getLogger("crosscam")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    if as_json:
        logging.getLogger().handlers = [handler]
