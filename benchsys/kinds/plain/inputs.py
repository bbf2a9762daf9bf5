"""Noticing a call that changes its input, after which the next call has other work to do."""

import contextlib
import hashlib
import inspect
import io
import pickle
from collections.abc import Iterator
from typing import Any

_MOST_BYTES = 64 << 20


class _Digest:
    def __init__(self) -> None:
        self.hash, self._left = hashlib.blake2b(), _MOST_BYTES

    def write(self, data: Any) -> None:
        self._left -= memoryview(data).nbytes
        if self._left < 0:
            raise OverflowError
        self.hash.update(data)


def state_of(value: Any) -> bytes | None:
    """Equal while the value is. None if it is too large, or cannot be pickled."""
    if isinstance(value, io.IOBase):
        with contextlib.suppress(OSError, ValueError):  # it has no position, or is closed
            return str(value.tell()).encode()
    digest = _Digest()
    pickler = pickle.Pickler(digest, 4)
    pickler.fast = True  # or it would tell equal objects from identical ones
    try:
        pickler.dump(value)
    except Exception:  # whatever a user's `__reduce__` raises
        return None
    return digest.hash.digest()


def has_changed(value: Any, before: bytes | None) -> bool:
    """An iterator whose state cannot be seen, such as a data loader's, is there to be advanced."""
    return isinstance(value, Iterator) if before is None else before != state_of(value)


def used_up(value: Any) -> bool:
    if inspect.isgenerator(value):
        return inspect.getgeneratorstate(value) == inspect.GEN_CLOSED
    return False
