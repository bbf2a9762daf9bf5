"""Standard output and error that outlast a closed terminal, a closed pipe and a full disk.

With Python's own, the failure comes back at every write. click and rich turn it into the exit
code 1, and the interpreter's last flush into 120.
"""

import io
import os
import sys
from typing import Any, TextIO

from benchsys.errors import UnfinishedError


class OutputError(UnfinishedError):
    """The command's output could not be written."""


class _File(io.FileIO):
    needed = False
    """Whether the command has failed without it. Progress and warnings can be spared."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if not self.needed:
                return len(data)
            self.needed = False
            raise OutputError(f"cannot write the output: {error.strerror}") from error


def guard() -> None:
    """Streams that a caller has put in their place are left alone."""
    if sys.stdout is sys.__stdout__:
        sys.stdout = _guarded(sys.__stdout__, needed=True)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _guarded(sys.__stderr__, needed=False)


def _guarded(stream: io.TextIOWrapper | None, needed: bool) -> TextIO:
    if stream is None:  # closed before the command started
        return open(os.devnull, "w")  # noqa: PTH123
    file = _File(stream.fileno(), "w", closefd=False)
    file.needed = needed
    at_once = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(
        io.BufferedWriter(file), stream.encoding, stream.errors, line_buffering=at_once
    )
