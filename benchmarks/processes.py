"""Starting `crosscam` from a benchmark."""

import contextlib
import os
import secrets
import subprocess
import sys
from pathlib import Path

import httpx

COMMAND = str(Path(sys.executable).with_name("crosscam"))


@contextlib.contextmanager
def start_with_console(*arguments):
    """Start `crosscam` with `arguments`, and yield the process and an HTTP client for its console."""
    command, token = [COMMAND, *map(str, arguments), "--listen", "0"], secrets.token_hex(16)
    environment = os.environ | {"CROSSCAM_TOKEN": token}
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            address = next(line for line in process.stderr if "Console: " in line).split()[-1]
            with httpx.Client(
                base_url=address, headers={"Authorization": f"Bearer {token}"}, timeout=600, trust_env=False
            ) as client:
                yield process, client
        finally:
            process.terminate()
