"""Imported by a fork server, so that no child has to import the services of its kind."""

from importlib import import_module

from benchsys.kinds.registry import KINDS

for _kind in KINDS.all().values():
    for _module in _kind.preload:
        import_module(_module)
