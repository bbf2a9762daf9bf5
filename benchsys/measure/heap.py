"""Taking the allocator's accidents out of a timing.

Where a kernel's inputs and outputs lie within their pages moves its time by several per cent, since
the processor tells loads from stores by the low bits of their addresses.
"""

import ctypes
import random
import sys

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_PAGE, _LINE = 4096, 64
_LARGER_THAN_ANY_GAP = 1 << 26
_CACHED, _LISTED = 1032, 7  # up to this size, glibc lists so many freed blocks for each 16 bytes
_SIZES = [*(1 << bits for bits in range(25, 10, -1)), *range(_CACHED, 8, -16)]
_MOST_GAPS = 100_000
_SMALL_OBJECTS, _POOL = range(48, 513, 16), 1 << 14  # CPython's size classes, and their pools
_libc = ctypes.CDLL(None)
_libc.malloc.argtypes, _libc.malloc.restype = [ctypes.c_size_t], ctypes.c_size_t
_libc.free.argtypes = [ctypes.c_size_t]
_libc.sbrk.argtypes, _libc.sbrk.restype = [ctypes.c_ssize_t], ctypes.c_size_t
_offsets: random.Random | None = None
_spacers: list[object] = []


def steady_allocator(layout: int) -> None:
    """Keep freed memory. glibc's moving thresholds would decide which calls pay for page faults.

    Processes that are given the same `layout` place their tensors alike.
    """
    global _offsets
    _libc.mallopt(_M_MMAP_MAX, 0)
    _libc.mallopt(_M_TRIM_THRESHOLD, -1)
    _offsets = random.Random(layout)


def shift_heap() -> None:
    """Have later allocations start at the layout's next offset, whatever was allocated before.

    It gives memory away for good, and so does nothing in a process that was given no layout.
    """
    if _offsets is None:
        return
    _fill_gaps()
    # Aligning a tensor leaves slivers. Until their lists are full they stay apart from their
    # neighbours, so that each call would get fresh pages, and pay for the faults.
    slivers = [_libc.malloc(size) for size in range(24, 3 * _LINE, 16) for _ in range(_LISTED)]
    start = _libc.malloc(_PAGE) + _PAGE
    for sliver in slivers:
        _libc.free(sliver)
    _libc.malloc(_PAGE + (_offsets.randrange(0, _PAGE, _LINE) - start) % _PAGE)


def shift_objects(layout: int) -> None:
    """The same for Python's small objects, which its own allocator keeps in pools by size."""
    counts = random.Random(layout)
    _spacers.extend(float(n) for n in range(counts.randrange(_POOL // 32)))
    for size in _SMALL_OBJECTS:
        length = size - sys.getsizeof(b"")
        _spacers.extend(bytes(length) for _ in range(counts.randrange(_POOL // size)))


def _fill_gaps() -> None:
    """Allocations would fall into the heap's gaps first, and those differ between revisions."""
    end = _libc.malloc(_LARGER_THAN_ANY_GAP)
    in_the_heap = 0 < end < _libc.sbrk(0)
    _libc.free(end)
    left = _MOST_GAPS
    for size in _SIZES if in_the_heap else ():  # not so under jemalloc
        while (block := _libc.malloc(size)) < end and left > 0:
            left -= 1
        if size > _CACHED:
            _libc.free(block)
