"""The ingest role: frames in, observations out."""
