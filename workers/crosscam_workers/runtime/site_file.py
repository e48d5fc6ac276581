"""A site file that is reloaded when it changes."""

import logging
import threading
import time
from pathlib import Path

from crosscam.config.site import Site
from crosscam.config.yaml_file import read_settings
from crosscam.errors import CrosscamError

log = logging.getLogger("crosscam.site")
_RELOADABLE_FIELDS = ("cameras", "rules", "overlapping", "apart", "alerts")
_POLL_INTERVAL_SECONDS = 1.0


class SiteFile:
    """A callable that returns the same `Site` object until the file changes. An invalid file is ignored."""

    def __init__(self, site: Site, path: Path | None = None) -> None:
        self._site, self._path, self._lock = site, path, threading.Lock()
        self._poll_time, self._problem = time.monotonic(), ""
        self._applied_settings = self._pending_settings = read_settings(path, Site) if path else site

    def __call__(self) -> Site:
        with self._lock:
            if self._path and time.monotonic() - self._poll_time >= _POLL_INTERVAL_SECONDS:
                self._poll_time = time.monotonic()
                try:
                    self._apply_settings(read_settings(self._path, Site))
                    self._problem = ""
                except CrosscamError as error:
                    if str(error) != self._problem:
                        log.warning("%s; keeping the previous settings", error)
                    self._problem = str(error)
            return self._site

    def _apply_settings(self, settings: Site) -> None:
        """Apply a change only after two identical reads, so that a partially written file removes no camera."""
        is_stable, self._pending_settings = settings == self._pending_settings, settings
        if settings == self._applied_settings or not is_stable:
            return
        if restart_fields := [
            name
            for name, value in settings
            if name not in _RELOADABLE_FIELDS and value != getattr(self._applied_settings, name)
        ]:
            log.warning("%s: changes to %s take effect after a restart", self._path, ", ".join(restart_fields))
        self._applied_settings, self._site = (
            settings,
            self._site.model_copy(update={name: getattr(settings, name) for name in _RELOADABLE_FIELDS}),
        )
        log.info("Reloaded %s", self._path)
