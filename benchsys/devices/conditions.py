"""What is known to make timings on this machine noisy."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from benchsys.devices.host import allowed_cpus, physical_cores

_CPUS = Path("/sys/devices/system/cpu")
_WATCH_SECONDS = 1.0


@dataclass(frozen=True)
class Conditions:
    busy: float
    """The share of the cores that other programs kept busy while benchsys was idle."""
    stolen: float
    """The share that the hypervisor gave to other machines."""
    governor: str | None
    boost: bool | None
    hyper_threads: bool


def conditions() -> Conditions:
    before = _ticks()
    time.sleep(_WATCH_SECONDS)
    spent = [after - earlier for earlier, after in zip(before, _ticks(), strict=True)]
    total, idle, stolen = max(sum(spent), 1), spent[3] + spent[4], spent[7]
    boost, no_turbo = _setting("cpufreq/boost"), _setting("intel_pstate/no_turbo")
    return Conditions(
        busy=(sum(spent) - idle - stolen) / total,
        stolen=stolen / total,
        governor=_setting(f"cpu{min(os.sched_getaffinity(0))}/cpufreq/scaling_governor"),
        boost=boost == "1" if boost else no_turbo == "0" if no_turbo else None,
        hyper_threads=len(physical_cores()) < len(allowed_cpus()),
    )


def _ticks() -> list[int]:
    """Of our cores: user, nice, system, idle, iowait, irq, softirq and steal, as proc(5) has it."""
    ours = {f"cpu{cpu}" for cpu in allowed_cpus()}
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    return [sum(int(row[field]) for row in rows if row[0] in ours) for field in range(1, 9)]


def _setting(name: str) -> str | None:
    return (_CPUS / name).read_text().strip() if (_CPUS / name).exists() else None
