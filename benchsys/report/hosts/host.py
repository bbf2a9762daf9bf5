"""What benchsys needs from a code host, and keeping one comment up to date there."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from benchsys.report.hosts.api import HostError, UncertainError


@dataclass(frozen=True)
class Current:
    """A pull request as it is now, which a job that is run again does not see in its event."""

    head: str
    labels: list[str]


class Host(Protocol):
    comment_limit: int
    number: int
    head: str
    """The author's last commit."""
    tested: str
    """What CI was started for: that commit, or its test merge."""
    targets: list[str]
    """Tips of the target branch, of any age."""
    fork_point: str | None
    """The merge-base, if the host states it."""
    queued: bool
    """Whether the head is a merge queue's commit, which gets a status and no comment."""
    labels: list[str]
    summary: Path | None
    token_advice: str
    has_token: bool

    def current(self) -> Current: ...
    def comments(self) -> Iterator[dict[str, Any]]: ...
    def is_ours(self, comment: dict[str, Any]) -> bool: ...
    def create(self, body: str) -> None: ...
    def edit(self, comment_id: int, body: str) -> None: ...
    def set_status(self, name: str, exit_code: int, text: str, link: str | None) -> None: ...


def keep_comment(host: Host, marker: str, body: str, create: bool) -> None:
    """An edit sends no mail, so the comment is only created once there is something to say."""

    def attempt() -> None:
        for comment in host.comments():
            if str(comment.get("body")).startswith(marker) and host.is_ours(comment):
                return host.edit(comment["id"], body)
        return host.create(body) if create else None

    try:
        attempt()
    except UncertainError:
        attempt()  # it looks first: the comment may exist although its reply was lost


def as_it_is_now(host: Host) -> Current:
    """From the host if it tells, and else from the job's event."""
    with contextlib.suppress(HostError, KeyError, TypeError):
        if host.has_token:
            return host.current()
    return Current(host.head, host.labels)
