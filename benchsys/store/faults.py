"""What a database's failure means to the user: the cause, what to do, and the exit code."""

import re
import sqlite3

from benchsys.errors import BenchsysError, UnfinishedError, UsageError


class UnavailableError(UnfinishedError):
    """The database cannot be reached or written now; later it may be."""


class AwayError(UnavailableError):
    """The server does not answer, as while it restarts."""


class NoRoomError(UnavailableError):
    """Its disk is full."""


DAMAGED = "is damaged ({cause}): restore it from a backup, or delete it to start a new history"
_FULL = "cannot be written, because its disk is full ({cause}): free some space"
_NO_WRITE = "cannot be read or written ({cause}): its disk may be full or failing"
READ_ONLY = "is read-only ({cause}): this command needs one that it may write"
_LOCKED = "is locked by another program ({cause}): try again when that has finished"
_FAILS = "fails: {cause}"

_SQLITE = {
    sqlite3.SQLITE_BUSY: _LOCKED,
    sqlite3.SQLITE_CORRUPT: DAMAGED,
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_IOERR: _NO_WRITE,
    sqlite3.SQLITE_NOTADB: DAMAGED,
    sqlite3.SQLITE_READONLY: READ_ONLY,
}
_POSTGRES = {  # by SQLSTATE, from the appendix "PostgreSQL Error Codes"
    "22P05": "cannot hold this text ({cause}): it needs the encoding UTF8",
    "25006": READ_ONLY,
    "42501": "refuses this user ({cause}): grant the right, or connect as another",
    "42P01": DAMAGED,
    "53100": _FULL,
    "55P03": _LOCKED,
    "XX001": DAMAGED,
    "XX002": DAMAGED,
}
_GONE = ("08", "57P", "53300")  # a broken connection, a shutdown, too many connections
_WRONG_ADDRESS = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba\.conf|permission denied"
    r"|not permitted to log in|invalid .*(option|value)|Name or service not known|SSL was required"
)
"""libpq gives no SQLSTATE for a connection that fails."""


def explained(error: BaseException, name: str, cause: str, opening: bool) -> BenchsysError | None:
    """`error` is the driver's. None if it shows a mistake of benchsys, as a broken constraint."""
    kinds = {kind.__name__ for kind in type(error).__mro__}  # DB-API's names, in every driver
    operational = bool(kinds & {"OperationalError", "InterfaceError"})
    if isinstance(error, sqlite3.Error):
        words = _SQLITE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
    else:
        state = getattr(error, "sqlstate", None) or ""
        words = _POSTGRES.get(state)
        if opening and not words and (not operational or _WRONG_ADDRESS.search(cause)):
            return UsageError(f"cannot use the database {name}: {cause}")
        if operational and (not state or state.startswith(_GONE)):
            return AwayError(f"the database {name} cannot be reached: {cause}")
    if words or operational:
        return unavailable(name, words or _FAILS, cause)
    return None


def unavailable(name: str, words: str, cause: object) -> UnavailableError:
    kind = NoRoomError if words in (_FULL, _NO_WRITE) else UnavailableError
    return kind(f"the database {name} {words.format(cause=cause)}")
