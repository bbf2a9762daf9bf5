"""Facts about this machine that need no torch."""

import errno
import os
import re
import resource
from pathlib import Path

from benchsys.devices.cgroups import cpu_quota

_ALLOWED = frozenset(os.sched_getaffinity(os.getpid()))  # before any pinning narrows it
_CGROUP, _PROC = Path("/sys/fs/cgroup"), Path("/proc")


def allowed_cpus() -> frozenset[int]:
    return _ALLOWED


def physical_cores() -> dict[int, int]:
    """One usable CPU of each core, by the core's first CPU: hyper-threads are no second core."""
    cores: dict[int, int] = {}
    for cpu in sorted(_ALLOWED):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        first = int(re.split(r"[,-]", siblings.read_text())[0]) if siblings.exists() else cpu
        cores.setdefault(first, cpu)
    return cores


def usable_cores() -> int:
    """How many cores can be kept busy at once, within the container's quota if there is one."""
    cores, quota = len(physical_cores()), cpu_quota()
    return min(cores, quota.cores) if quota else cores


def cpu_model() -> str:
    """With the family and model numbers, since virtual machines give many models one name."""
    text = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    info = dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))
    name = re.sub(r"\((R|TM)\)| CPU| Processor", "", info.get("model name", os.uname().machine))
    numbers = [info[k] for k in ("cpu family", "model", "CPU implementer", "CPU part") if k in info]
    return f"{' '.join(name.split())} ({'/'.join(numbers)})"


def memory() -> tuple[int, int]:
    """Total and available bytes, within the container's limit if there is one."""
    total, available = (
        _field("/proc/meminfo", name) << 10 for name in ("MemTotal", "MemAvailable")
    )
    limit = _CGROUP / "memory.max"
    if limit.exists() and (text := limit.read_text().strip()) != "max":
        used = sum(_field(_CGROUP / "memory.stat", name) for name in ("anon", "shmem"))
        return min(total, int(text)), min(available, int(text) - used)
    return total, available


def require_space(folder: Path, least: int = 1 << 20) -> None:
    """For after work whose failure on a full disk would pass for the fault of the user's code."""
    disk = os.statvfs(folder)
    blocks = disk.f_bfree if os.geteuid() == 0 else disk.f_bavail  # some are kept for root
    # A file system that does not count blocks or files gives a total of 0.
    if (disk.f_blocks and blocks * disk.f_frsize < least) or (disk.f_files and not disk.f_ffree):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


def resident_bytes(pid: int | str = "self", field: str = "VmRSS") -> int:
    """gVisor tells only the whole, which then stands for a part such as `RssAnon`."""
    status = _PROC / str(pid) / "status"
    return (_field(status, field) or _field(status, "VmRSS")) << 10


def peak_bytes() -> int:
    """The most that this process has had resident. gVisor has no `VmHWM`."""
    told = _field(_PROC / "self/status", "VmHWM")
    return (told or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) << 10


def reset_peak() -> bool:
    """Whether `peak_bytes` starts anew, which a container may not allow."""
    try:
        (_PROC / "self/clear_refs").write_text("5")
    except OSError:
        return False
    return bool(_field(_PROC / "self/status", "VmHWM"))


def _field(path: Path | str, name: str) -> int:
    found = re.search(rf"^{name}:?\s+(\d+)", Path(path).read_text(), re.MULTILINE)
    return int(found[1]) if found else 0
