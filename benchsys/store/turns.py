"""Commands that work on one project's alerts take turns, on one machine or across several."""

import contextlib
import fcntl
import os
import time
import zlib
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import Connection, func, select
from sqlalchemy.exc import DBAPIError

from benchsys.store.database import Database
from benchsys.store.faults import AwayError, UnavailableError

_POLL_SECONDS = 0.2
_TURNS = 0x62656E63  # "benc", the first half of a PostgreSQL advisory lock
_SESSION = {
    "idle_in_transaction_session_timeout": "0",
    "tcp_keepalives_idle": "60",  # or a machine that lost power would keep its turn for two hours
    "tcp_keepalives_interval": "10",
}


class _FileLock:
    def __init__(self, database: Database, path: Path) -> None:
        self._database, self._path = database, path
        self._descriptor: int | None = None

    def take(self) -> bool:
        try:
            return self._descriptor is not None or self._try()
        except OSError as error:
            raise UnavailableError(
                f"the database {self._database.name} cannot be written: {error.strerror}"
            ) from None

    def _try(self) -> bool:
        descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)  # NFS locks need writing
        try:
            with contextlib.suppress(OSError):
                os.fchmod(descriptor, self._path.parent.stat().st_mode & 0o666)
            with contextlib.suppress(BlockingIOError, FileNotFoundError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(os.fstat(descriptor), self._path.stat()):  # not since deleted
                    self._descriptor = os.dup(descriptor)
        finally:
            os.close(descriptor)
        return self._descriptor is not None

    def check(self) -> None:
        """It lasts as long as the process."""

    def release(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                self._path.unlink()
            os.close(self._descriptor)
            self._descriptor = None


class _ServerLock:
    """Held by a transaction, since behind a connection pooler a session is not one's own."""

    def __init__(self, database: Database, project: str) -> None:
        self._database, self._key = database, zlib.crc32(project.encode()) >> 1
        self._connection: Connection | None = None
        self._held = False

    def take(self) -> bool:
        with contextlib.suppress(UnavailableError):
            if self._held:
                self.check()
                return True
        self.release()
        with self._database.explaining():
            self._connection = self._database.engine.connect()
            settings = (func.set_config(name, value, True) for name, value in _SESSION.items())
            lock = func.pg_try_advisory_xact_lock(_TURNS, self._key)
            self._held = bool(self._connection.scalar(select(lock, *settings)))
        return self._held

    def check(self) -> None:
        if not (self._held and self._connection):
            raise AwayError(f"the database {self._database.name} was restarted")
        self._held = False
        with self._database.explaining():
            self._connection.execute(select(1))
        self._held = True

    def release(self) -> None:
        if self._connection is not None:
            if self._held:
                self._connection.invalidate()  # a rollback would fail if the server is gone
            with contextlib.suppress(DBAPIError):
                self._connection.close()
        self._connection, self._held = None, False


class Turn:
    """However its holder dies, the next one's begins. A restart of PostgreSQL ends it too."""

    def __init__(self, database: Database, project: str, note: Callable[[str], None]) -> None:
        self.database, self.project, self._note = database, project, note
        files = database.files
        self._lock = (
            _FileLock(database, files.beside("-lock")) if files else _ServerLock(database, project)
        )

    def take(self) -> None:
        """Wait for it, unless it is still held. Once it is lost, alerts cannot be edited."""
        self.database.check_turn = self._lock.check
        if not self._lock.take():
            self._note("waiting for another command that is working on the alerts")
            while not self._lock.take():
                time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        self.database.check_turn = None
        self._lock.release()
