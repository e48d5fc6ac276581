"""Handlers for SIGINT and SIGTERM."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def interrupt_on_sigterm() -> None:
    """Make SIGTERM unwind the stack as Ctrl-C does, so that child processes and temporary files are removed."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@contextmanager
def set_event_on_signals(stop: threading.Event) -> Iterator[None]:
    """Make both signals set `stop`, and do nothing else, during the block."""
    previous_handlers = [signal.signal(signal_number, lambda *_: stop.set()) for signal_number in _SIGNALS]
    try:
        yield
    finally:
        for signal_number, handler in zip(_SIGNALS, previous_handlers, strict=True):
            signal.signal(signal_number, handler)
