"""Opening a store, and bringing its schema up to date."""

import contextlib
import errno
import importlib
import json
import re
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, NullPool, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from benchsys.errors import BenchsysError, NotStoredError, UsageError
from benchsys.store import faults
from benchsys.store.faults import AwayError, NoRoomError
from benchsys.store.faults import UnavailableError as UnavailableError
from benchsys.store.sqlite_file import SqliteFile

T = TypeVar("T")
_WRITE_LOCK = 0x62656E6368737973  # "benchsys", as a PostgreSQL advisory lock
_POSTGRES_OPTIONS = {
    "client_encoding": "utf8",
    "connect_timeout": 10,
    "keepalives_idle": 20,
    "tcp_user_timeout": 30_000,
}
_SQLITE_OPTIONS = {"timeout": 60}
_RETRY_SECONDS = 0.25


def parse(address: str, folder: Path) -> URL:
    """A URL, or the path of a SQLite file. Relative paths start at `folder`."""
    try:
        bare = "://" not in address and not re.match(r"[\w+]+:|.*(@|password=)", address)
        url = URL.create("sqlite", database=address) if bare else make_url(address)
    except (ArgumentError, ValueError):  # the text is not shown, since it may hold a password
        raise UsageError(
            "the database URL cannot be read: give a file's path, sqlite:///PATH or "
            "postgresql://USER:PASSWORD@HOST/NAME"
        ) from None
    if "@" in (url.host or ""):
        raise UsageError("the database URL has an @ in its password: write it as %40")
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() not in ("sqlite", "postgresql"):
        raise UsageError(f"the database {shown(url)} is neither SQLite nor PostgreSQL")
    if url.get_backend_name() == "sqlite":
        if url.database in (None, "", ":memory:") or url.host:
            raise UsageError(f"the database {shown(url)} names no file: write sqlite:///PATH")
        return url.set(database=str(folder / Path(url.database or "").expanduser()))
    return url


def shown(url: URL) -> str:
    """The address without its password."""
    if url.get_backend_name() == "sqlite" and url.database and not url.host:
        return url.database
    secret = [key for key in url.query if "password" in key.lower()]
    plain = url.difference_update_query(secret).set(drivername=url.get_backend_name())
    return plain.render_as_string(hide_password=True)


def migrations() -> Config:
    config = Config()
    folder = importlib.import_module("benchsys.migrations").__path__[0]
    config.set_main_option("script_location", folder.replace("%", "%%"))
    return config


class Database:
    def __init__(self, address: str, folder: Path, create: bool = True) -> None:
        self._address = address
        self.url = parse(address, folder)
        self.name = shown(self.url)
        self.file = Path(self.name) if self.url.get_backend_name() == "sqlite" else None
        self.files = SqliteFile(self.file) if self.file else None
        self.patience = 0.0
        """The seconds for which `patiently` waits for a server that is away."""
        self.check_turn: Callable[[], None] | None = None
        """Raises if this command has lost its turn at the alerts."""
        self._away_since: float | None = None
        self._joined = threading.local()
        try:
            if self.file and not create and not self.file.exists():
                raise NotStoredError(
                    f"nothing is stored at {self.name} yet: `benchsys run` stores results"
                )
            self._create_engines()
            with self.files.opening() if self.files else contextlib.nullcontext():
                try:
                    self._migrate()
                finally:  # an open connection keeps a file in its journal mode
                    self.engine.dispose()
        except ImportError as error:
            raise UsageError(
                f"{self.name} needs a driver ({error}): install benchsys[postgres]"
            ) from None
        except (OSError, ArgumentError) as error:
            if isinstance(error, OSError) and error.errno == errno.EROFS:
                raise faults.unavailable(self.name, faults.READ_ONLY, error.strerror) from None
            raise UsageError(f"cannot use the database {self.name}: {self._cause(error)}") from None

    def _create_engines(self) -> None:
        self.engine = create_engine(
            self.url,
            connect_args=_SQLITE_OPTIONS if self.file else _POSTGRES_OPTIONS,
            pool_pre_ping=True,
            json_deserializer=self._json,
        )
        if self.files:
            event.listen(self.engine, "connect", _configure_sqlite)
            self._unlocked = create_engine(
                self.url,
                creator=self.files.connect_unlocked,
                poolclass=NullPool,
                json_deserializer=self._json,
            )

    def _json(self, stored: str | bytes) -> Any:
        try:
            return json.loads(stored)
        except ValueError:
            raise faults.unavailable(self.name, faults.DAMAGED, "a value is no JSON") from None

    @property
    def secrets(self) -> list[str]:
        """What workers must never see: the file itself, or the server's address."""
        return [str(self.file) if self.file else self._address]

    def close(self) -> None:
        if self.files:
            self.files.checkpoint()
        self.engine.dispose()

    def compact(self) -> None:
        """Give a SQLite file's free pages back. Failing that, later rows fill them."""
        with contextlib.suppress(DBAPIError), self.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")
        if self.files:
            self.files.checkpoint()

    @contextlib.contextmanager
    def transaction(self, write: bool = False) -> Iterator[Connection]:
        if joined := getattr(self._joined, "connection", None):
            yield joined
        else:
            with self.explaining(), self._begin(write) as connection:
                yield connection

    @contextlib.contextmanager
    def atomic(self) -> Iterator[None]:
        """This thread's transactions within it are one, so that all are stored or none."""
        outer = getattr(self._joined, "connection", None)
        with self.transaction(write=True) as self._joined.connection:
            try:
                yield
            finally:
                self._joined.connection = outer

    def patiently(self, action: Callable[[], T], for_room: bool = False) -> T:
        """Repeat it while the server is away, or with `for_room` while the disk is full too.

        Calls that fail in a row share one wait.
        """
        if getattr(self._joined, "connection", None):  # only the whole transaction can be repeated
            return action()
        while True:
            try:
                done = action()
            except (AwayError, NoRoomError) as error:
                if isinstance(error, NoRoomError) and not for_room:
                    raise
                self._away_since = self._away_since or time.monotonic()
                if time.monotonic() >= self._away_since + self.patience:
                    raise
                time.sleep(_RETRY_SECONDS)
            else:
                self._away_since = None
                return done

    @contextlib.contextmanager
    def explaining(self, opening: bool = False) -> Iterator[None]:
        """Turns the driver's errors into messages."""
        try:
            yield
        except DBAPIError as error:
            raise self._explained(error, opening) from None

    def _explained(self, error: DBAPIError, opening: bool) -> BenchsysError | DBAPIError:
        cause = self._cause(error)
        return faults.explained(error.orig or error, self.name, cause, opening) or error

    @contextlib.contextmanager
    def _begin(self, write: bool) -> Iterator[Connection]:
        """Writers take turns, so that they cannot deadlock over rows that they all create."""
        if self.files:
            self.files.check(write)
            if not write and self.files.needs_unlocked_reading:
                with self.files.unchanged(), self._unlocked.connect() as connection:
                    yield connection
                return
        with self.engine.begin() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            elif write:
                connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _WRITE_LOCK})
            yield connection

    def _migrate(self) -> None:
        config = migrations()
        scripts = ScriptDirectory.from_config(config)
        with self.explaining(opening=True), self._begin(write=False) as connection:
            current = MigrationContext.configure(connection).get_current_revision()
            encoding = None if self.file else connection.scalar(text("SHOW server_encoding"))
        self.found_schema = current
        if current == scripts.get_current_head():
            return
        if current not in (None, *(script.revision for script in scripts.walk_revisions())):
            raise UsageError(
                f"the database {self.name} has the schema {current!r}, which is newer than this "
                "benchsys knows: upgrade benchsys"
            )
        if current is None and encoding == "SQL_ASCII":
            raise UsageError(
                f"the database {self.name} has the encoding SQL_ASCII, and benchsys needs UTF8: "
                "make one with `createdb --encoding UTF8 --template template0 NAME`"
            )
        with self.explaining(opening=True), self._begin(write=True) as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def _cause(self, error: Exception) -> str:
        cause = " ".join(str(getattr(error, "orig", error)).strip().split("\n")[0].split())
        return cause.replace(self.url.password, "***") if self.url.password else cause


def _configure_sqlite(connection: Any, record: object) -> None:
    connection.isolation_level = None  # we issue BEGIN, so that it covers schema changes too
    connection.execute("PRAGMA foreign_keys = ON")
