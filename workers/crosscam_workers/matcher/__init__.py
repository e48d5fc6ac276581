"""The matcher role: observations in, events and alerts out."""
