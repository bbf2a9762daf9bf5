"""The processes that a test has started, known by a variable that they all inherit."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    command: bytes
    environment: list[bytes]

    @property
    def folder(self):
        return Path("/proc", str(self.pid))

    def signal(self, number):
        """Whether it was still there."""
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)
            return True
        return False


def marked(name, value):
    mark, found = f"{name}={value}".encode(), []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            environment = (folder / "environ").read_bytes().split(b"\0")
            if mark in environment and int(folder.name) != os.getpid():
                parent = int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1])
                command = (folder / "cmdline").read_bytes()
                found.append(Process(int(folder.name), parent, command, environment))
    return found
