"""Another Python environment as one side of a comparison."""

from pathlib import Path
from typing import Any

from benchsys.cluster.scheduler import Abandoned, Done, Scheduler, Work
from benchsys.errors import UnfinishedError, UsageError
from benchsys.worker.discovery import probe_interpreter
from benchsys.worker.messages import Workspace


def interpreter(given: str | None) -> str:
    """A program's name, its path, or its environment's folder. A link is not followed: a virtual
    environment's python is one."""
    if not given:
        return ""
    path = Path(given).expanduser()
    if path.is_dir():
        return str(path.absolute() / "bin" / "python")
    return str(path.absolute()) if "/" in given else given


def facts_under(scheduler: Scheduler, python: str) -> dict[str, dict[str, Any]]:
    """By node. Every node that takes cases must have the interpreter."""
    used = {
        node.id: hardware for hardware, nodes in scheduler.active.classes.items() for node in nodes
    }
    workspace = Workspace(root="/", python=python)
    for node_id, hardware in used.items():
        scheduler.add(Work(probe_interpreter, None, hardware, node_id=node_id, workspace=workspace))
    events = [event for event in scheduler.drain() if isinstance(event, Done | Abandoned)]
    facts = {}
    for event in events:
        if isinstance(event, Abandoned):
            raise UnfinishedError(f"cannot try {python}: {event.reason}")
        if isinstance(event.value, str):
            raise UsageError(
                f"{python} cannot run jobs on {event.node.name} ({event.value}): it must be "
                "Python 3.11 or later, with torch and numpy"
            )
        facts[event.node.name] = event.value
    return dict(sorted(facts.items()))
