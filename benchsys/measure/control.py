"""A fixed workload, timed between the kernels' turns, that tells a slow node from a slow kernel.

It uses neither torch nor the code under test. Changing it changes every stored `control_seconds`.
"""

import hashlib
import time

_HASHED = 128 << 10
_COPIED = 1 << 20


class Control:
    """Part arithmetic and part memory traffic."""

    def __init__(self) -> None:
        self._source = memoryview(bytes(range(256)) * (_COPIED // 256))
        self._target = memoryview(bytearray(_COPIED))

    def time(self) -> float:
        self._target[:] = self._source  # the same cache state, whatever ran before
        start = time.perf_counter()
        hashlib.blake2b(self._source[:_HASHED])
        for _ in range(4):
            self._target[:] = self._source
        return time.perf_counter() - start
