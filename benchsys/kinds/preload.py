"""Imported by a server, so that no child has to import the services of its kind."""

from collections.abc import Set
from importlib import import_module

from benchsys.kinds.registry import KINDS


def import_services(kinds: Set[str] | None = None) -> bool:
    """Of the named kinds, or of all. Returns whether any of them needs torch."""
    chosen = [kind for name, kind in KINDS.all().items() if kinds is None or name in kinds]
    for kind in chosen:
        for module in kind.preload:
            import_module(module)
    return any(kind.needs_torch for kind in chosen)
