"""Starts a fork server under an interpreter that need not have benchsys installed.

Run by path, with the folder of the built-in jobs before the server's own arguments. Putting our
site-packages on the path would bring our torch along, so only benchsys itself is lent.
"""

import importlib.util
import runpy
import sys
from pathlib import Path


def _lend(name: str, folder: Path) -> None:
    spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


if __name__ == "__main__":
    _lend("benchsys", Path(__file__).parents[1])
    _lend("benchsys.jobs", Path(sys.argv.pop(1)))
    runpy.run_module("benchsys.worker.server", run_name="__main__")
