"""A script that keeps a private Redis running while any process holds a shared lock on a file.

Usage: redis_watchdog.py LOCK_FILE TEMPORARY_DIRECTORY MIN_FREE_BYTES COMMAND...
The kernel releases a lock when its holder exits in any way, so the server is never orphaned. The script imports only
the standard library, so that it starts quickly.

Redis exits when it cannot write its append-only file. While the disk has less than MIN_FREE_BYTES free, the server
therefore gets a memory limit that makes it reject new work but still accept deletions.
"""

import fcntl
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path


def supervise_server(lock_file: str, temporary_directory: str, min_free_bytes: str, *command: str) -> None:
    last_user_exited = threading.Event()
    with Path(lock_file).open() as lock:

        def wait_for_last_user() -> None:
            fcntl.flock(lock, fcntl.LOCK_EX)
            last_user_exited.set()

        threading.Thread(target=wait_for_last_user).start()
        while not last_user_exited.is_set():
            limit = _choose_memory_limit(int(min_free_bytes))
            with subprocess.Popen([*command, "--maxmemory", limit]) as server:
                while not last_user_exited.wait(0.5) and server.poll() is None:
                    if (new_limit := _choose_memory_limit(int(min_free_bytes))) != limit and _set_memory_limit(
                        new_limit
                    ):
                        limit = new_limit
                server.terminate()
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _choose_memory_limit(min_free_bytes: int) -> str:
    """Return the value for `maxmemory`, in which 0 means no limit."""
    try:
        return "1" if shutil.disk_usage(".").free < min_free_bytes else "0"
    except OSError:
        return "0"


def _set_memory_limit(limit: str) -> bool:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(1)
            connection.connect("redis.sock")
            connection.sendall(f"CONFIG SET maxmemory {limit}\r\n".encode())
            return connection.recv(64).startswith(b"+OK")
    except OSError:
        return False


if __name__ == "__main__":
    supervise_server(*sys.argv[1:])
