"""Errors that are shown as a message, without a traceback."""


class BenchsysError(Exception):
    """What benchsys raises for bad input, or when it cannot finish."""

    exit_code: int


class UsageError(BenchsysError):
    """Bad usage or input: the user has something to correct."""

    exit_code = 2


class NotStoredError(UsageError):
    """The store, the run or the result that was named does not exist."""


class UnfinishedError(BenchsysError):
    """The command was sound but could not finish."""

    exit_code = 3


class SkipError(Exception):
    """A case cannot be tried here; the message is the reason."""
