"""Batch jobs: indexing, calibration, benchmarks, exports and the demo."""
