"""File locks, which the kernel releases however their holder dies."""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchsys.errors import MachineError

POLL_SECONDS = 0.01
_PRIVATE_SECONDS = 1.0


def _open(path: Path) -> int:
    """Whoever can reach the folder can take the lock, whatever the umask of its maker."""
    while True:
        # In a sticky folder, `fs.protected_regular` refuses O_CREAT on another user's file.
        with contextlib.suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
            break
        with contextlib.suppress(FileExistsError):
            descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o644)
            break
    found = os.fstat(descriptor)
    if found.st_uid == os.geteuid() and not found.st_size and ~found.st_mode & 0o044:
        os.fchmod(descriptor, 0o644)
    return descriptor


def _open_patiently(path: Path) -> int:
    """Another user's new file, or its folder, is private for a moment."""
    deadline = time.monotonic() + _PRIVATE_SECONDS
    while True:
        try:
            return _open(path)
        except PermissionError:
            if time.monotonic() > deadline:
                raise MachineError(
                    f"no permission for the lock {path}: have its owner run `chmod -R a+rwX "
                    f"{path.parent}`, or remove that folder while nothing is measured"
                ) from None
            time.sleep(POLL_SECONDS)


def try_lock(path: Path) -> int | None:
    descriptor = _open_patiently(path)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


@contextlib.contextmanager
def locked(path: Path, waiting: Callable[[], None]) -> Iterator[None]:
    """`waiting` is called between attempts, and may raise to give up."""
    while (descriptor := try_lock(path)) is None:
        waiting()
        time.sleep(POLL_SECONDS)
    try:
        yield
    finally:
        os.close(descriptor)
