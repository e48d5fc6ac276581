"""Process-wide settings that Crosscam changes for the duration of a block, and then restores for the host program."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

NO_TELEMETRY_VARIABLES = {
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
"""They disable telemetry and run-time installs. Each dependency reads its own when it is first imported."""
_RETAINED_PREFIXES = ("QT_",) if sys.platform == "linux" else ("QT_", "KMP_")
"""Variables that dependencies need after their import: for OpenCV's windows, and to load two OpenMP runtimes."""


def share_between_threads(
    create_context: Callable[[], AbstractContextManager[object]],
) -> Callable[[], AbstractContextManager[None]]:
    """Decorate a context manager, so that overlapping blocks enter it once and the last of them exits it."""
    lock, stack, block_count = threading.Lock(), ExitStack(), 0

    @contextmanager
    def enter_context() -> Iterator[None]:
        nonlocal block_count
        with lock:
            if not block_count:
                stack.enter_context(create_context())
            block_count += 1
        try:
            yield
        finally:
            with lock:
                block_count -= 1
                if not block_count:
                    stack.close()

    return enter_context


@share_between_threads
@contextmanager
def isolate_imports() -> Iterator[None]:
    """Import dependencies with their telemetry off, and undo what they and this block do to the environment."""
    original_environment = dict(os.environ)
    os.environ.update(NO_TELEMETRY_VARIABLES)
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]  # OpenVINO then uses its silent stub
    try:
        yield
    finally:
        if sys.modules.get("openvino_telemetry") is None:
            sys.modules.pop("openvino_telemetry", None)
        for name in os.environ.keys() - original_environment.keys():
            if not name.startswith(_RETAINED_PREFIXES):
                del os.environ[name]
        os.environ.update(
            {name: value for name, value in original_environment.items() if os.environ.get(name) != value}
        )
