"""The part of Crosscam that subscribes to alerts: `crosscam.client`. The Python API needs the full distribution."""

from importlib.metadata import version

from crosscam.errors import CrosscamError

__all__ = ["CrosscamError", "__version__"]
__version__ = version("crosscam-client")
