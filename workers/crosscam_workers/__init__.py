"""The processes of Crosscam and its command line."""
