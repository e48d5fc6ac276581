"""Benchmark protocols and their scores."""
