"""Small things that a node keeps from one command to the next, only to start sooner."""

import contextlib
import json
import uuid
from pathlib import Path
from typing import Any

from benchsys.errors import MachineError
from benchsys.spec.case import fingerprint
from benchsys.worker.user_cache import user_cache


def recall(*subject: str) -> Any:
    """None if nothing is kept."""
    try:
        return json.loads(_file(subject).read_bytes())
    except (OSError, ValueError, MachineError):
        return None


def remember(value: Any, *subject: str) -> None:
    with contextlib.suppress(OSError, MachineError):  # a home that is read-only, or full
        file = _file(subject)
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{uuid.uuid4().hex}")
        draft.write_text(json.dumps(value))
        draft.replace(file)


def _file(subject: tuple[str, ...]) -> Path:
    return user_cache() / "remembered" / fingerprint(*subject)[:32]
