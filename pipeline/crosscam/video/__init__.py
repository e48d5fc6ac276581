"""Decoding frames from video files, image directories and live cameras."""
