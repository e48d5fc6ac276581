"""A synthetic multi-camera scene for `crosscam demo`."""
