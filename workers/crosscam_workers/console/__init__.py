"""The HTTP API, and the web pages that use it."""
