"""The CPU quota of a container or a service, as Linux's control groups set it.

Ray reads only the group at the top of the mount, and so misses a quota on any other.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_SELF = Path("/proc/self")


@dataclass(frozen=True)
class Quota:
    cpus: float
    folder: Path

    @property
    def cores(self) -> int:
        """How many may be kept busy. With less than one, work has to run all the same."""
        return max(1, int(self.cpus))

    @property
    def name(self) -> str:
        """The same in every container that sees this group, under whatever path."""
        found = self.folder.stat()
        return f"{found.st_dev}-{found.st_ino}"

    def throttled_seconds(self) -> float:
        """How long the group has been kept waiting so far, summed over its CPUs."""
        with contextlib.suppress(OSError):
            text = (self.folder / "cpu.stat").read_text()
            if found := re.search(r"^throttled_(usec|time) (\d+)", text, re.MULTILINE):
                return int(found[2]) / (1e6 if found[1] == "usec" else 1e9)
        return 0.0


def cpu_quota() -> Quota | None:
    """The tightest of this process's group and of those above it. Of equal ones, the outermost."""
    quotas = [Quota(cpus, folder) for folder in _groups() if (cpus := _limit(folder))]
    return min(reversed(quotas), key=lambda quota: quota.cpus, default=None)


def _limit(folder: Path) -> float | None:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
        with contextlib.suppress(OSError):
            quota, period = " ".join((folder / name).read_text() for name in names).split()
            return None if quota in ("max", "-1") else int(quota) / int(period)
    return None


def _groups() -> Iterator[Path]:
    """From this process's own up to the highest that is mounted. See cgroups(7) and proc(5)."""
    try:
        groups, mounts = (
            (_SELF / name).read_text(errors="surrogateescape").splitlines()
            for name in ("cgroup", "mountinfo")
        )
    except FileNotFoundError:  # a kernel without them
        return
    own: dict[str, Path] = {}
    for _, controllers, path in (line.split(":", 2) for line in groups):
        own |= dict.fromkeys(controllers.split(","), Path(path))  # version 2 names none
    for line in mounts:
        mount, _, source = (part.split(" ") for part in line.partition(" - "))
        if source[0] == "cgroup2" or (source[0] == "cgroup" and "cpu" in source[2].split(",")):
            root, point = (Path(_unescaped(field)) for field in mount[3:5])
            group = own.get("" if source[0] == "cgroup2" else "cpu")
            if group and group.is_relative_to(root) and ".." not in group.parts:
                below = group.relative_to(root)
                yield from (point / part for part in (below, *below.parents))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), field)
