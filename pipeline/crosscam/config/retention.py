"""A site's retention limits, and their inheritance from the previous run."""

from dataclasses import dataclass
from typing import Self, TypeVar

from crosscam.config.migration import parse_stored_settings
from crosscam.config.site import ArchiveSettings, MatcherSettings, Site
from crosscam.config.yaml_file import Settings, validate_settings

_MAX_PURGE_INTERVAL_SECONDS = 3600
Section = TypeVar("Section", bound=Settings)


@dataclass(frozen=True)
class Retention:
    days: float
    max_gigabytes: float | None
    event_seconds: float
    gallery_seconds: float

    @classmethod
    def from_site(cls, site: Site) -> Self:
        return cls._from_sections(site.archive, site.matcher)

    @classmethod
    def from_json(cls, stored_settings: str | bytes | None) -> Self:
        """Parse the result of `Site.to_stored_json`. None gives the defaults."""
        sections, origin = parse_stored_settings(stored_settings or "{}"), "the stored settings"
        archive = validate_settings(sections.get("archive", {}), ArchiveSettings, origin)
        return cls._from_sections(archive, validate_settings(sections.get("matcher", {}), MatcherSettings, origin))

    @classmethod
    def _from_sections(cls, archive: ArchiveSettings, matcher: MatcherSettings) -> Self:
        return cls(archive.days, archive.max_gigabytes, matcher.event_seconds, matcher.gallery_seconds)

    @property
    def archive_seconds(self) -> float:
        return 86_400 * self.days

    @property
    def backlog_seconds(self) -> float:
        """The maximum time that queued work stays in Redis while its consumer is down."""
        return max(self.archive_seconds, self.gallery_seconds)

    @property
    def purge_interval_seconds(self) -> float:
        """The maximum time that expired data stays in Redis's persistence files."""
        return min(_MAX_PURGE_INTERVAL_SECONDS, self.archive_seconds, self.event_seconds, self.gallery_seconds)


def inherit_retention(site: Site, stored: Retention, may_shorten: bool) -> Site:
    """Return `site` with the stored value for each limit that it omits, or lowers without `may_shorten`."""

    def inherit_fields(section: Section, *names: str) -> Section:
        updates = {}
        for name in names:
            value, stored_value = getattr(section, name), getattr(stored, name)
            is_shorter = value is not None and (stored_value is None or value < stored_value)
            if name not in section.model_fields_set or (is_shorter and not may_shorten):
                updates[name] = stored_value
        return section.model_copy(update=updates)

    archive, matcher = (
        inherit_fields(site.archive, "days", "max_gigabytes"),
        inherit_fields(site.matcher, "event_seconds"),
    )
    return site.model_copy(update={"archive": archive, "matcher": matcher})
