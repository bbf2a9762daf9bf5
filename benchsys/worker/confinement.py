"""Making a revision import its own code, wherever an installation of the project points.

With the project installed in editable mode, both sides of a comparison would otherwise import the
one working tree, and every verdict would be "same".
"""

import json
import os
import sys
from collections.abc import Sequence
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote, urlsplit

from benchsys.spec.grid import ORIGINAL_FOLDERS

_DEPTHS = ("", "*/", "*/*/")  # at which a package may lie in a project: src/, bindings/python/


class Confinement:
    """An import finder that turns every other copy of the project into this one."""

    def __init__(
        self, own: Path, origins: Sequence[Path], cache: Path, strict: bool = True
    ) -> None:
        """`origins` are the user's working trees, the command's first; `cache` has other revisions.

        A snapshot of the working tree is not `strict`: it may use what it has no copy of.
        """
        self._own, self._cache, self.strict, self._source = own, cache, strict, origins[0]
        self._origins = sorted(origins, reverse=True)  # one may lie within another

    def install(self) -> None:
        sys.path[:] = [str(self.counterpart(Path(entry)) or entry) for entry in sys.path]
        sys.meta_path.insert(0, self)
        for copy in (self._own.resolve(), self._own):
            ORIGINAL_FOLDERS[str(copy)] = str(self._source)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        finders = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        if spec is None or name.partition(".")[0] == "benchsys":
            return spec
        places = [spec.origin] if spec.has_location else spec.submodule_search_locations or []
        for place in (Path(str(place)) for place in places):
            place = place.parent if place.stem == "__init__" else place
            if ours := self.counterpart(place):
                return self._own_spec(name, [ours.parent], place)
            elsewhere = self.strict and path is None and not place.is_relative_to(self._own)
            if elsewhere and name in self._installed_from_project(place.parent):
                found = (match for depth in _DEPTHS for match in self._own.glob(f"{depth}{name}*"))
                return self._own_spec(name, [match.parent for match in found], place)
        return spec

    def _own_spec(self, name: str, folders: list[Path], other: Path) -> ModuleSpec:
        if spec := PathFinder.find_spec(name, list(map(str, folders))):
            return spec
        raise ModuleNotFoundError(
            f"this revision has no module {name!r}, and may not use the one at {other}; if it is "
            "compiled or generated, set `build`",
            name=name,
        )

    def owns(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self._own)

    def counterpart(self, path: Path) -> Path | None:
        """Our counterpart of a path in another copy; None for any other path."""
        path = path.resolve()
        if path.is_relative_to(self._own):
            return None
        if path.is_relative_to(self._cache):
            return self._own.joinpath(*path.relative_to(self._cache).parts[2:])
        if not (origin := next(filter(path.is_relative_to, self._origins), None)):
            return None
        inside = path.relative_to(origin)
        prefixes = {Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()}
        in_environment = any(part.endswith("-packages") for part in inside.parts) or any(
            path.is_relative_to(prefix) and origin in prefix.parents for prefix in prefixes
        )
        lacking = not self.strict and not os.path.lexists(self._own / inside)
        return None if in_environment or lacking else self._own / inside

    def _installed_from_project(self, site: Path) -> set[str]:
        """The top-level names that pip copied from the project; it records where from (PEP 610)."""
        names = set()
        for record in site.glob("*.dist-info/direct_url.json"):
            url = urlsplit(json.loads(record.read_text())["url"])
            source = Path(unquote(url.path))
            if url.scheme == "file" and (source == self._own or self.counterpart(source)):
                files = metadata.PathDistribution(record.parent).files or []
                names |= (
                    {file.parts[0].partition(".")[0] for file in files}
                    if source.is_dir()
                    else set()
                )
        return names
