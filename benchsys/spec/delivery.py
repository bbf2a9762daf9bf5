"""Sending alerts: a channel, and the receipt that tells afterwards whether a message arrived."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchsys.spec.alert import Alert

DIGEST, WEBHOOK = "digest", "webhook"
POST_SECONDS = 30
"""How long a webhook has to answer."""


@dataclass(frozen=True)
class Receipt:
    """An empty file, which even a full disk has room for. Its ending is the webhook's answer."""

    stem: Path

    def write(self, arrived: bool) -> None:
        with contextlib.suppress(OSError):  # it is missed only if the store is not told either
            self.stem.parent.mkdir(parents=True, exist_ok=True)
            self._file(arrived).touch()

    @property
    def arrived(self) -> bool | None:
        """None while that is unknown."""
        return next((answer for answer in (True, False) if self._file(answer).exists()), None)

    def remove(self) -> None:
        for answer in (True, False):
            with contextlib.suppress(OSError):
                self._file(answer).unlink()

    def _file(self, arrived: bool) -> Path:
        return self.stem.with_suffix(".sent" if arrived else ".refused")


Channel = Callable[[Sequence[Alert], Sequence[Alert], Receipt], None]
"""Takes the alerts that are new to it, and those told before. Raises UnfinishedError on failure."""
