"""Sparing a large check the page faults of fresh memory, which cost more than its arithmetic."""

import contextlib
import ctypes
import mmap
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_RESERVED = 4 << 30  # addresses only: a page takes memory once it is written
_SETTLED = {_M_MMAP_MAX: 65536, _M_MMAP_THRESHOLD: 32 << 20, _M_TRIM_THRESHOLD: 64 << 20}
"""Where glibc's moving thresholds end up in a process that has freed large blocks."""


@contextlib.contextmanager
def reused_heap(wanted: bool) -> Iterator[None]:
    """Serve large blocks from the heap, in huge pages if Linux has them, and keep freed ones."""
    if not wanted:
        yield
        return
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    if block := libc.malloc(ctypes.c_size_t(_RESERVED)):
        start = ctypes.c_void_p(block - block % mmap.PAGESIZE)
        libc.madvise(start, ctypes.c_size_t(_RESERVED), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))
    try:
        yield
    finally:
        for option, value in _SETTLED.items():
            libc.mallopt(option, value)
