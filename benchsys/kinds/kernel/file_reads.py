"""The files that an oracle reads while it runs."""

import contextlib
import hashlib
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchsys.kinds.kernel.libraries import installed

_UNFOLLOWED = (
    *("os.listdir", "os.scandir", "os.system", "os.exec", "os.fork", "os.posix_spawn"),
    *("subprocess.Popen", "socket.connect", "sqlite3.connect", "ctypes.dlopen"),
)


def content_digest(path: str) -> str | None:
    """None if there is no such file. That it is missing may matter too."""
    if not Path(path).is_file():
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FileReads:
    def __init__(self, ignored: Path) -> None:
        self.digests: dict[str, str | None] = {}
        """By path, from the project's root where it lies within."""
        self.doubt = ""
        """What the oracle did that cannot be followed."""
        self._ignored, self._root, self._active = ignored, Path.cwd(), False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """An audit hook cannot be removed, so this is for a disposable process."""
        sys.addaudithook(self._audit)
        loaded, self._active = set(sys.modules), True
        try:
            yield
        finally:
            self._active = False
        for name in sys.modules.keys() - loaded:
            spec = getattr(module := sys.modules[name], "__spec__", None)
            if spec and spec.has_location and not installed(module):
                self.doubt = f"imports {name} by a computed name"
        if any(content_digest(path) != digest for path, digest in self.digests.items()):
            self.doubt = "reads a file that changed meanwhile"

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if not self._active or (event != "open" and event not in _UNFOLLOWED):
            return
        if event == "ctypes.dlopen" and args[0] is None:  # the checker's way to the allocator
            return
        self._active = False
        try:
            frames = traceback.walk_stack(sys._getframe())
            if any(frame.f_code.co_name == "_find_and_load" for frame, _ in frames):
                return  # a library's own import
            if event != "open":
                self.doubt = f"calls {event}"
            elif not isinstance(args[0], int) and args[2] & os.O_ACCMODE != os.O_WRONLY:
                self._record(Path(os.fsdecode(args[0])).absolute())
        finally:
            self._active = True

    def _record(self, path: Path) -> None:
        name = str(path.relative_to(self._root) if path.is_relative_to(self._root) else path)
        if path.exists() and not (path.is_file() and os.access(path, os.R_OK)):
            self.doubt = f"opens {path}, which is no readable file"
        elif name not in self.digests and not path.is_relative_to(self._ignored):
            self.digests[name] = content_digest(str(path))
