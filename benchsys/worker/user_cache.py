"""Where a node keeps a user's caches. They hold code and pickles, so they are private."""

import os
import stat
import tempfile
from pathlib import Path

from benchsys.errors import MachineError
from benchsys.worker.forks import REAL_HOME


def user_cache() -> Path:
    """Users may share a HOME or an XDG_CACHE_HOME, as under `sudo -E` or in a container."""
    home, user = Path(os.environ.get(REAL_HOME) or Path.home()), os.geteuid()
    base = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache").resolve()
    temporary = Path(tempfile.gettempdir()).resolve() / f"benchsys-cache-{user}"
    for folder in (base / "benchsys", base / f"benchsys-{user}", temporary):
        if _made_private(folder):
            return folder
    raise MachineError(
        f"no cache can be kept in {base} or {temporary}: set XDG_CACHE_HOME to a folder that you "
        "can write to"
    )


def _made_private(folder: Path) -> bool:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        link, found = folder.lstat(), folder.stat()
        if not link.st_uid == found.st_uid == os.geteuid():
            return False
        if found.st_mode & (stat.S_IRWXG | stat.S_IRWXO):  # earlier releases left it to the umask
            folder.chmod(0o700)
    except OSError:
        return False
    return os.access(folder, os.W_OK | os.X_OK)
