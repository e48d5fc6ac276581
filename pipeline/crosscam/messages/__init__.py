"""Message types and their encodings. Nothing here accesses Redis."""
