"""The archiver role: it applies the matcher's journal to the archive."""
