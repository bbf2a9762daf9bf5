"""Errors that are shown as a message, without a traceback."""

import errno

_FAULTS = {
    errno.ENOSPC: "a disk is full",
    errno.EDQUOT: "a disk quota is used up",
    errno.EFBIG: "a file is larger than `ulimit -f` or the file system allows",
    errno.EIO: "a disk or a device fails",
    errno.ESTALE: "a network file system has gone away",
    errno.ENOMEM: "the memory has run out",
    errno.ENOBUFS: "the memory has run out",
    errno.EMFILE: "there are more open files than `ulimit -n` allows",
    errno.ENFILE: "the system has too many open files",
    errno.EAGAIN: "no further process or thread can be started",
}


class BenchsysError(Exception):
    """What benchsys raises for bad input, or when it cannot finish."""

    exit_code: int


class UsageError(BenchsysError):
    """Bad usage or input: the user has something to correct."""

    exit_code = 2


class NotStoredError(UsageError):
    """The store, the run or the result that was named does not exist."""


class OutdatedError(UsageError):
    """What the user acted on has changed since they saw it."""


class UnfinishedError(BenchsysError):
    """The command was sound but could not finish."""

    exit_code = 3


class MachineError(UnfinishedError):
    """The machine or the cluster failed, and no input or case is to blame. It interrupts a run."""


class SkipError(Exception):
    """A case cannot be tried here; the message is the reason."""


def machine_fault(error: BaseException | None) -> str:
    """What is wrong with the machine, if that led to this error. Else it is empty.

    An error that was raised while a full disk was handled counts too, even `from None`, so that
    code which words an `OSError` as bad input need not tell the two apart.
    """
    while error is not None:
        if isinstance(error, MachineError):
            return str(error)
        if isinstance(error, MemoryError):
            return _FAULTS[errno.ENOMEM]
        if isinstance(error, RuntimeError) and error.args == ("can't start new thread",):
            return _FAULTS[errno.EAGAIN]  # Python gives it no type of its own
        if isinstance(error, OSError) and error.errno in _FAULTS:
            return _FAULTS[error.errno] + (f" ({error.filename})" if error.filename else "")
        error = error.__context__
    return ""


def raise_if_machine_fault(error: BaseException) -> None:
    """For code that goes on after bad input, and would blame a commit for a full disk."""
    if machine_fault(error):
        raise MachineError(str(error)) from error
