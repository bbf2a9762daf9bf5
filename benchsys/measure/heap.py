"""Taking the allocator's accidents out of a timing."""

import ctypes
import random

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_padding: list[bytearray] = []


def steady_allocator() -> None:
    """Keep freed memory. glibc's moving thresholds would decide which calls pay for page faults."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)


def shift_heap() -> None:
    """Move later allocations by a random amount.

    Forks of one server share its addresses, and so would share a lucky or unlucky layout.
    """
    _padding.append(bytearray(64 * random.SystemRandom().randrange(16, 2048)))
