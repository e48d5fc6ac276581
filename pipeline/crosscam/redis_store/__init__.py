"""All access to Redis: keys, streams, leases and stored state."""
