"""The errors of the database and the blobs."""


class StoreError(Exception):
    """A store that cannot be opened or used."""


class TryAgainError(StoreError):
    """The work was sound, but a service is away or full, or another process came first."""


class FullError(TryAgainError):
    """There is no room for a log, an archive or a row."""
