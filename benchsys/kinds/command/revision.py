"""Making a command run its own revision's files, as `Confinement` does for imports."""

import os
import re
import shutil
import sys
from pathlib import Path

from benchsys.errors import UsageError
from benchsys.kinds.command.launch import Program
from benchsys.worker.confinement import Confinement

_ABSOLUTE = re.compile(r"""(?:(?<![\w./}$-])|(?<=(?<!\S)-\w))/[^\s:'";|&<>=,()]+""")
"""A path by itself, in a list, or after an option, as in `--in=/a` and `-L/a`."""
_COMMAND_WORD = re.compile(r"(?:^|[|;&(\n])\s*([\w.+-]+)(?=[\s|;&)]|$)")


class OwnFiles:
    """In a child, whose working folder is the project's root in its revision."""

    def __init__(self, scratch: Path) -> None:
        self.root, self._scratch = Path.cwd(), scratch
        self._confinement = next((f for f in sys.meta_path if isinstance(f, Confinement)), None)

    def moved(self, text: str) -> str:
        """With this revision in place of the working tree, in every absolute path."""
        text = self._path(text) if text.startswith("/") else text  # which may have spaces
        return _ABSOLUTE.sub(lambda found: self._path(found[0]), text)

    def _path(self, text: str) -> str:
        if not self._confinement or Path(text).is_relative_to(self._scratch):
            return text
        ours = self._confinement.counterpart(Path(text))
        return str(ours) + "/" * text.endswith("/") if ours else text

    def environment(self, job_folder: Path) -> dict[str, str]:
        """`python` is the worker's, and imports the project from where job files do."""
        found = {k: self.moved(v) if k.endswith("PATH") else v for k, v in os.environ.items()}
        inside = [Path(entry) for entry in sys.path if Path(entry).is_relative_to(self.root)]
        own = [p for p in inside if p != job_folder and not p.name.endswith("-packages")]
        folders = [p for p in dict.fromkeys([self.root, self.root / "src", *own]) if p.is_dir()]
        for name, first in (("PATH", [Path(sys.executable).parent]), ("PYTHONPATH", folders)):
            found[name] = os.pathsep.join(filter(None, [*map(str, first), found.get(name)]))
        return found

    def require(self, program: Program) -> None:
        """Says what it lacks in order to start, if anything."""
        name = program.words[0]
        if not program.cwd.is_dir():
            raise self._missing("folder", program.cwd)
        if not program.stdin.exists() or program.stdin.is_dir():
            raise self._missing("file", program.stdin)
        if "/" not in name and not _on_path(name, program):
            twin = self._own_programs({name}, program.cwd).get(name)
            hint = f"; for the project's own, write ./{twin}" if twin else ""
            raise UsageError(f"there is no program {name!r} on the PATH{hint}")
        if "/" in name and not (program.cwd / name).is_file():
            raise self._missing("program", program.cwd / name)
        if "/" in name and not os.access(program.cwd / name, os.X_OK):
            raise UsageError(f"{name} is not executable: run `chmod +x` on it")

    def refuse_installed_copy(self, program: Program) -> None:
        """A program that the revision has, called by a name that leads to another copy of it."""
        if not (self._confinement and self._confinement.strict):
            return
        names = {*_COMMAND_WORD.findall(program.script), program.words[0]}
        found = {name: _on_path(name, program) for name in names if "/" not in name}
        foreign = {
            n: file for n, file in found.items() if file and not self._confinement.owns(file)
        }
        links = {
            n: own for n, file in foreign.items() if (own := self._confinement.counterpart(file))
        }
        twins = {name: os.path.relpath(own, program.cwd) for name, own in links.items()}
        for name, twin in (self._own_programs({*foreign}, program.cwd) | twins).items():
            raise UsageError(
                f"{name} is {found[name]}, the same for every revision; for this one's own, "
                f"write ./{twin}"
            )

    def _own_programs(self, names: set[str], cwd: Path) -> dict[str, str]:
        found = {}
        for folder, inner, files in os.walk(self.root) if names else ():
            inner[:] = [] if "pyvenv.cfg" in files else [d for d in inner if d[0] != "."]
            for name in names.intersection(files):
                if os.access(file := Path(folder, name), os.X_OK):
                    found[name] = os.path.relpath(file, cwd)
        return found

    def _missing(self, noun: str, name: Path) -> UsageError:
        shown = str(name).removeprefix(f"{self.root}/")
        hint = "" if shown.startswith("/") else "; if the project makes it, set `build`"
        place = (
            " in this revision" if hint and self._confinement and self._confinement.strict else ""
        )
        return UsageError(f"there is no {noun} {shown}{place}{hint}")


def _on_path(name: str, program: Program) -> Path | None:
    folders = (str(program.cwd / folder) for folder in os.get_exec_path(program.env))
    found = shutil.which(name, path=os.pathsep.join(folders))
    return Path(found) if found else None
