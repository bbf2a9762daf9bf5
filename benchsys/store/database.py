"""Opening a store, and bringing its schema up to date."""

import contextlib
import importlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError

from benchsys.errors import NotStoredError, UnfinishedError, UsageError

_WRITE_LOCK = 0x62656E6368737973  # "benchsys", as a PostgreSQL advisory lock
_POSTGRES_OPTIONS = {"connect_timeout": 10, "keepalives_idle": 20, "tcp_user_timeout": 30_000}


class UnavailableError(UnfinishedError):
    """The database cannot be reached or written now; later it may be."""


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
        if self.file and not create and not self.file.exists():
            raise NotStoredError(
                f"nothing is stored at {self.name} yet: `benchsys run` stores results"
            )
        try:
            if self.file:
                self.file.parent.mkdir(parents=True, exist_ok=True)
            if self.file and self.file.parent.name == ".benchsys" and not self.file.exists():
                self.file.with_name(".gitignore").write_text("*\n")
            options = {"timeout": 60} if self.file else _POSTGRES_OPTIONS
            self.engine = create_engine(self.url, connect_args=options, pool_pre_ping=True)
            if self.file:
                event.listen(self.engine, "connect", _configure_sqlite)
            self._migrate()
        except ImportError as error:
            raise UsageError(
                f"{self.name} needs a driver ({error}): install benchsys[postgres]"
            ) from None
        except (OSError, DBAPIError, ArgumentError) as error:
            raise UsageError(f"cannot use the database {self.name}: {self._cause(error)}") from None

    @property
    def secrets(self) -> list[str]:
        """What workers must never see: the file itself, or the server's address."""
        return [str(self.file) if self.file else self._address]

    def close(self) -> None:
        self.engine.dispose()

    def compact(self) -> None:
        """Give a SQLite file's free pages back. Failing that, later rows fill them."""
        with contextlib.suppress(OperationalError), self.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")

    @contextlib.contextmanager
    def transaction(self, write: bool = False) -> Iterator[Connection]:
        try:
            with self._begin(write) as connection:
                yield connection
        except (OperationalError, InterfaceError) as error:
            raise UnavailableError(
                f"the database {self.name} fails: {self._cause(error)}"
            ) from None

    @contextlib.contextmanager
    def _begin(self, write: bool) -> Iterator[Connection]:
        """Writers take turns, so that they cannot deadlock over rows that they all create."""
        with self.engine.begin() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            elif write:
                connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _WRITE_LOCK})
            yield connection

    def _migrate(self) -> None:
        config = migrations()
        scripts = ScriptDirectory.from_config(config)
        with self._begin(write=False) as connection:
            current = MigrationContext.configure(connection).get_current_revision()
        self.found_schema = current
        if current == scripts.get_current_head():
            return
        if current not in (None, *(script.revision for script in scripts.walk_revisions())):
            raise UsageError(
                f"the database {self.name} has the schema {current!r}, which is newer than this "
                "benchsys knows: upgrade benchsys"
            )
        with self._begin(write=True) as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def _cause(self, error: Exception) -> str:
        cause = " ".join(str(getattr(error, "orig", error)).strip().split("\n")[0].split())
        return cause.replace(self.url.password, "***") if self.url.password else cause


def _configure_sqlite(connection: Any, record: object) -> None:
    connection.isolation_level = None  # we issue BEGIN, so that it covers schema changes too
    connection.execute("PRAGMA foreign_keys = ON")
