"""The names of a site's keys and channels. They share a hash tag, so that one Lua script can access them all."""


class Keys:
    def __init__(self, site: str) -> None:
        self.site = site
        self._prefix = prefix = f"crosscam:{{{site}}}:"
        self.observations = prefix + "observations"
        self.dead_letters = prefix + "dead-letters"
        self.gallery = prefix + "gallery"
        self.events = prefix + "events"
        self.alerts = prefix + "alerts"
        self.subscribers = prefix + "subscribers"
        self.journal = prefix + "journal"
        self.counters = prefix + "counters"
        self.settings = prefix + "settings"
        self.clock = prefix + "clock"
        self.holders = prefix + "holders"
        self.workers = prefix + "workers"
        self.cameras = prefix + "cameras"
        self.watchlist = prefix + "watchlist"
        self.commands = prefix + "commands"
        self.stream_copy = prefix + "stream-copy"
        self.stream_restore = prefix + "stream-restore"
        self.erasures = prefix + "erasures"
        self.tombstones = prefix + "erased"

    def get_lease_key(self, name: str) -> str:
        return f"{self._prefix}lease:{name}"

    def get_watch_key(self, watch_id: str) -> str:
        return f"{self._prefix}watch:{watch_id}"

    def get_reply_key(self, command_id: str) -> str:
        return f"{self._prefix}reply:{command_id}"

    def get_limit_report_key(self, store: str) -> str:
        return f"{self._prefix}limit-reached:{store}"

    def get_playback_key(self, camera: str) -> str:
        return f"{self._prefix}playing:{camera}"

    def get_preview_channel(self, camera: str) -> str:
        return f"{self._prefix}preview:{camera}"
