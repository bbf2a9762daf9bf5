"""Making a watched child's imports show which names they look for.

Python lists each folder in which it looks for a module or a distribution, so every new file there
would seem to matter to every case. If a later Python no longer calls the two private methods that
are replaced here, those listings are seen again, and more cases are measured.
"""

import os
from importlib import metadata
from importlib.machinery import FileFinder
from pathlib import Path
from typing import Any

FOR_DISTRIBUTIONS = "/./././"
"""Ends the path of a folder that is listed only for names with these endings:"""
DISTRIBUTIONS = ("dist-info", "egg-info")


class _Entries:
    """In place of a folder's listing."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def __contains__(self, name: str) -> bool:
        return os.path.lexists(f"{self._folder}/{name}")


def narrow_listings(folder: Path) -> None:
    finder: Any = FileFinder
    search: Any = vars(metadata).get("FastPath")
    fill_cache, children = getattr(finder, "_fill_cache", None), getattr(search, "children", None)

    def look_up_each_name(self: Any) -> None:
        if Path(self.path).is_relative_to(folder):
            self._path_cache = _Entries(self.path)
        elif fill_cache:
            fill_cache(self)

    def distributions(self: Any) -> Any:
        if not (Path(self.root).is_relative_to(folder) and os.access(f"{self.root}/", os.R_OK)):
            return children and children(self)
        names = os.listdir(f"{self.root}{FOR_DISTRIBUTIONS}")  # noqa: PTH208  (Path drops the dots)
        return [name for name in names if name.lower().endswith(DISTRIBUTIONS)]

    finder._fill_cache = look_up_each_name
    if children:
        search.children = distributions
