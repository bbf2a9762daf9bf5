"""Small things that a node keeps from one command to the next, only to start sooner."""

import contextlib
import json
import uuid
from pathlib import Path
from typing import Any

from benchsys.spec.case import fingerprint
from benchsys.worker import workspaces


def recall(*subject: str) -> Any:
    """None if nothing is kept."""
    try:
        return json.loads(_file(subject).read_bytes())
    except (OSError, ValueError):
        return None


def remember(value: Any, *subject: str) -> None:
    file = _file(subject)
    with contextlib.suppress(OSError):  # a home that is read-only, or full
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{uuid.uuid4().hex}")
        draft.write_text(json.dumps(value))
        draft.replace(file)


def _file(subject: tuple[str, ...]) -> Path:
    return workspaces.cache().with_name("remembered") / fingerprint(*subject)[:32]
