"""Exceptions whose messages are shown to users."""


class CrosscamError(Exception):
    """An error that the user can correct. The message names the cause and is shown without a traceback."""


class NewerFormatError(CrosscamError):
    """The data was written by a newer Crosscam, and must not be modified."""

    def __init__(self, subject: object, version: int, supported_version: int) -> None:
        super().__init__(
            f"{subject} has format version {version}, and this Crosscam reads {supported_version}: upgrade Crosscam"
        )


class SiteRunningError(CrosscamError):
    """A command needs exclusive access to a site that `holder` is using."""

    def __init__(self, holder: str, is_directory_shared: bool) -> None:
        setting = "--data-dir" if is_directory_shared else "`name` in its site file"
        super().__init__(f"this site is running already, as {holder}: stop it, or use a different {setting}")


class NotFoundError(CrosscamError):
    """The requested identity, appearance or watch does not exist."""
