"""Hearing of each path that a process gives to Linux, as seccomp_unotify(2) describes.

The filter passes to every thread and process that the process starts, and cannot be removed.
"""

import ctypes
import errno
import fcntl
import os
import platform
import re
import select
import struct
from collections.abc import Iterator
from dataclasses import dataclass

_MACHINES = ("x86_64", "aarch64")
_AUDIT_ARCH, _SECCOMP = (0xC000003E, 0xC00000B7), (317, 277)
_NUMBERS = {
    "access": (21, None),
    "chdir": (80, 49),
    "chmod": (90, None),
    "execve": (59, 221),
    "execveat": (322, 281),
    "faccessat": (269, 48),
    "faccessat2": (439, 439),
    "fchmodat": (268, 53),
    "io_uring_setup": (425, 425),
    "link": (86, None),
    "linkat": (265, 37),
    "lstat": (6, None),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "newfstatat": (262, 79),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "readlink": (89, None),
    "readlinkat": (267, 78),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "rmdir": (84, None),
    "stat": (4, None),
    "statfs": (137, 43),
    "statx": (332, 291),
    "unlink": (87, None),
    "unlinkat": (263, 35),
}
_FROM_A_FOLDER = {name for name in _NUMBERS if re.search(r"(?<!st)at2?$|fstatat|statx", name)}
_OLDEST_LINUX = (5, 9)
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER, _SPEC_ALLOW, _NEW_LISTENER = 38, 1, 4, 8
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY, _CONTINUE = 0x7FFF0000, 0x7FC00000, 1
_RECEIVE, _SEND, _ID_VALID = 0xC0502100, 0xC0182101, 0x40082102
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_AT_FDCWD, _PATH_MAX = -100, 4096


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


@dataclass(frozen=True)
class SystemCall:
    """Its thread waits until the next one is asked for."""

    name: str
    thread: int
    arguments: tuple[int, ...]
    listener: int
    id: int

    @property
    def waiting(self) -> bool:
        """False if a signal has killed the thread, or will make it call again."""
        return _ioctl(self.listener, _ID_VALID, bytearray(struct.pack("Q", self.id)))

    @property
    def open_flags(self) -> int:
        """0 unless the call has them among its arguments."""
        return {"open": self.arguments[1], "openat": self.arguments[2]}.get(self.name, 0)

    def path(self) -> str:
        """Its first path, absolute but not normalised. Empty if it names only a descriptor."""
        folder, address = _AT_FDCWD, self.arguments[0]
        if self.name in _FROM_A_FOLDER:
            folder, address = ctypes.c_int(self.arguments[0]).value, self.arguments[1]
        if not address:
            return ""
        own = f"/proc/{self.thread}"
        memory = os.open(f"{own}/mem", os.O_RDONLY)
        try:
            path = os.fsdecode(os.pread(memory, _PATH_MAX, address).partition(b"\0")[0])
        finally:
            os.close(memory)
        if path and not path.startswith("/"):
            start = f"{own}/cwd" if folder == _AT_FDCWD else f"{own}/fd/{folder}"
            return f"{os.readlink(start)}/{path}"  # noqa: PTH115
        return re.sub(r"^/(proc/(thread-)?self|dev(?=/fd/))(?=/)", own, path)


def install() -> int:
    """Filter this thread. Returns the listener, which another process must serve from now on."""
    version = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    if platform.machine() not in _MACHINES or version < _OLDEST_LINUX:
        raise OSError(errno.ENOSYS, "it needs Linux 5.9 or later, on x86-64 or ARM64")
    column, numbers = _MACHINES.index(platform.machine()), list(_names())
    # A jump counts the instructions that it leaves out. Both kinds go to the last one.
    code = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, len(numbers) + 2, _AUDIT_ARCH[column]),
        (_LOAD, 0, 0, 0),
        *((_IF_EQUAL, len(numbers) - place, 0, number) for place, number in enumerate(numbers)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _NOTIFY),
    ]
    program = _Program(len(code), b"".join(struct.pack("HBBI", *step) for step in code))
    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(*map(ctypes.c_ulong, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
    request = _SECCOMP[column], _SET_MODE_FILTER, _SPEC_ALLOW | _NEW_LISTENER
    if (listener := libc.syscall(*map(ctypes.c_long, request), ctypes.byref(program))) < 0:
        raise OSError(ctypes.get_errno(), f"seccomp: {os.strerror(ctypes.get_errno())}")
    return int(listener)


def system_calls(listener: int) -> Iterator[SystemCall]:
    """Until no process has the filter. A call of another instruction set has no name."""
    names, native = _names(), _AUDIT_ARCH[_MACHINES.index(platform.machine())]
    events = select.poll()
    events.register(listener, select.POLLIN)
    while not events.poll()[0][1] & select.POLLHUP:
        if _ioctl(listener, _RECEIVE, received := bytearray(_NOTIFICATION.size)):
            key, thread, _, number, arch, _, *arguments = _NOTIFICATION.unpack(received)
            name = names[number] if arch == native else ""
            yield SystemCall(name, thread, tuple(arguments), listener, key)
            _ioctl(listener, _SEND, bytearray(struct.pack("QqiI", key, 0, 0, _CONTINUE)))


def _names() -> dict[int, str]:
    column = _MACHINES.index(platform.machine())
    return {number: name for name, both in _NUMBERS.items() if (number := both[column])}


def _ioctl(listener: int, request: int, data: bytearray) -> bool:
    """False if the call that it is about no longer waits."""
    while True:
        try:
            fcntl.ioctl(listener, request, data)
        except InterruptedError:
            continue
        except FileNotFoundError:
            return False
        return True
