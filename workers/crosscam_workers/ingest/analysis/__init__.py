"""Decoding and analysing cameras, in this process or in a pool of child processes. Nothing here uses Redis."""
