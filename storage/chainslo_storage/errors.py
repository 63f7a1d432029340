"""What storage raises. Messages are fit to show to a user, and hold no password."""

# ClickHouse's own numbers, as found in `StorageError.code`.
NOT_IMPLEMENTED, TIMEOUT, OUT_OF_MEMORY, TOO_MUCH_OUTPUT = 48, 159, 241, 396
NOT_ENOUGH_SPACE = 243


class StorageError(Exception):
    """ClickHouse could not be reached, or refused a statement."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class DataFolderInUse(StorageError):
    """Another process has the embedded engine open."""


class NewerSchema(StorageError):
    """The data was written by a later release."""


class BadBackup(Exception):
    """A file cannot be restored. Nothing was changed."""
