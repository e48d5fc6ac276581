"""The SQLite archive of appearances. Every SQL statement of Crosscam is in this package."""
