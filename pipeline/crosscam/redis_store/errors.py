"""The exception type that other packages catch, so that they need not import redis-py."""

from redis import RedisError

__all__ = ["RedisError"]
