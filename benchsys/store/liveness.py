"""Telling a run that goes on from one whose coordinator was killed.

While a run is `running`, its options name its coordinator, and say when that last reported.
"""

import contextlib
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select, update

from benchsys.store import tables

HEARTBEAT_SECONDS = 30.0
_SILENCE = timedelta(
    minutes=5
)  # with room for a database that restarts, and for clocks that differ
_UNSIGNED = timedelta(days=1)  # earlier releases leave no sign
_KEY = "coordinator"


def signed(options: dict[str, Any]) -> dict[str, Any]:
    """With the sign that this process is at work on the run now."""
    process = {"machine": _machine(), "pid": os.getpid(), "started": _start_of(os.getpid())}
    return options | {_KEY: process | {"seen": datetime.now(UTC).isoformat()}}


def unsigned(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name != _KEY}


def state_of(run: Any) -> str:
    """Of a row of `runs`."""
    return "interrupted" if run.state == "running" and _abandoned(run) else str(run.state)


def mark_abandoned(connection: Connection) -> None:
    """For those who read the table itself."""
    for run in connection.execute(select(tables.Run).filter_by(state="running")).all():
        if _abandoned(run):
            connection.execute(update(tables.Run).filter_by(id=run.id).values(state="interrupted"))


def _abandoned(run: Any) -> bool:
    if not (sign := run.options.get(_KEY)):
        return bool(datetime.now(UTC) - run.started_at > _UNSIGNED)
    if sign["machine"] and sign["machine"] == _machine():
        return bool(_start_of(sign["pid"]) != sign["started"])
    return datetime.now(UTC) - datetime.fromisoformat(sign["seen"]) > _SILENCE


def _machine() -> str:
    """Equal for processes that see each other under the same ids. Empty if that is unknown."""
    with contextlib.suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        # With the user, since `hidepid` hides the processes of others.
        return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"
    return ""


def _start_of(pid: int) -> int | None:
    """It tells a process from a later one with the same id. None if it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if fields[0] == b"Z" else int(fields[19])
