"""Keeping the store and its password, and the webhook, out of the files that go to the nodes."""

import contextlib
import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from benchsys.store.sqlite_file import COMPANIONS

_BLANK = "withheld"
_STRING = re.compile(
    r'''"""(?s:\\.|[^\\])*?"""|\'\'\'(?s:.)*?\'\'\'|"(?:\\.|[^"\\\n])*"|'[^'\n]*\''''
)
_DATABASE_URL = re.compile(r"""postgres[\w+]*://[^\s"']+""")


class Secrets:
    def __init__(self, withheld: Sequence[str]) -> None:
        """Each is the absolute path of a SQLite file, or a text such as a URL."""
        paths = [secret for secret in withheld if secret.startswith("/")]
        spellings = {*map(os.path.normpath, paths), *map(os.path.realpath, paths)}
        self._files = {path + ending for path in spellings for ending in ("", *COMPANIONS)}
        self._texts = [secret for secret in withheld if secret not in paths]

    def is_store(self, path: Path) -> bool:
        return str(path) in self._files

    def blanked(self, name: str, content: bytes) -> bytes:
        """A settings file also loses its own secrets, which may be older or may be overridden."""
        if not name.endswith(".toml"):
            return content
        text = content.decode(errors="surrogateescape")
        own = _own_secrets(name, text)
        secrets = [*self._texts, *(own or ())]
        text = _STRING.sub(lambda s: f'"{_BLANK}"' if _value(s[0]) in secrets else s[0], text)
        for secret in secrets:
            text = text.replace(secret, _BLANK)
        if own is not None:
            text = _DATABASE_URL.sub(_BLANK, text)  # as in a line that is commented out
        return text.encode(errors="surrogateescape")


def _own_secrets(name: str, text: str) -> list[str] | None:
    """None if the file holds no settings."""
    table: object = {} if Path(name).name == "benchsys.toml" else None
    with contextlib.suppress(ValueError, AttributeError):
        document = tomllib.loads(text.removeprefix("\ufeff"))
        table = document.get("tool", {}).get("benchsys", None if table is None else document)
    if not isinstance(table, dict):
        return None
    values = (table.get(key) for key in ("db", "webhook"))
    return [v for v in values if isinstance(v, str) and re.search("://|@|password=", v)]


def _value(literal: str) -> object:
    try:
        return tomllib.loads(f"value = {literal}")["value"]
    except ValueError:  # quotes in a comment
        return None
