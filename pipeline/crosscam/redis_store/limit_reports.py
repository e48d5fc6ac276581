"""Reports that a size limit is shortening retention. `crosscam status` shows each until it expires."""

from typing import Any, Literal, get_args

from crosscam.redis_store.keys import Keys
from crosscam.redis_store.lease import RedisCommand

Store = Literal["gallery", "archive"]
_REPORT_TTL_SECONDS = 600


def build_limit_report(keys: Keys, store: Store, problem: str) -> RedisCommand:
    return "SET", keys.get_limit_report_key(store), problem, "EX", _REPORT_TTL_SECONDS


def read_limit_reports(client: Any, keys: Keys) -> list[str]:
    return [report.decode() for report in client.mget(list(map(keys.get_limit_report_key, get_args(Store)))) if report]
