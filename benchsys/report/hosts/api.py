"""A REST client that pages to the end and obeys rate limits."""

import itertools
import time
from collections.abc import Iterator, Mapping
from typing import Any

import httpx

from benchsys.errors import UnfinishedError

ATTEMPTS = 4
LONGEST_WAIT = 300.0
"""Seconds; a host that asks for more is given up on."""
_UNSTATED_WAIT = 60.0  # what GitHub asks for when a limit comes with no header
_PAGE = 100


class HostError(UnfinishedError):
    """A request failed for good."""


class RefusedError(HostError):
    """The token may not do this, as a fork's may not write."""


class UncertainError(HostError):
    """A request that must not be repeated blindly failed, and may have had its effect."""


class Api:
    def __init__(self, root: str, headers: Mapping[str, str]) -> None:
        self._root, self._headers = root.rstrip("/"), {"User-Agent": "benchsys", **headers}
        self._tls = httpx.create_ssl_context()  # loading the certificates is slow, so once

    def request(self, method: str, path: str, once: bool = False, **content: Any) -> Any:
        """`once` is for what must not happen twice."""
        for attempt in itertools.count(1):
            try:
                reply = httpx.request(
                    method,
                    self._root + path,
                    headers=self._headers,
                    timeout=30,
                    verify=self._tls,
                    **content,
                )
                if reply.is_success:
                    return reply.json() if reply.content else None
            except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
                cause, wait, passing = type(error).__name__, None, True
            else:
                cause, wait, passing = _cause(reply), _limit_wait(reply), reply.is_server_error
                if wait is None and reply.status_code in (401, 403):
                    raise RefusedError(f"{method} {path}: {cause}")
            if passing and once:
                raise UncertainError(f"{method} {path}: {cause}")
            wait = float(attempt) if passing else wait
            if wait is None or wait > LONGEST_WAIT or attempt == ATTEMPTS:
                break
            time.sleep(wait)
        raise HostError(f"{method} {path}: {cause}")

    def pages(self, path: str) -> Iterator[dict[str, Any]]:
        """Until a page is empty: a host may send fewer than it was asked for."""
        last = None
        for page in itertools.count(1):
            items = self.request("GET", path, params={"per_page": _PAGE, "page": page})
            if not isinstance(items, list) or not items or items == last:
                return
            yield from (last := items)


def _cause(reply: httpx.Response) -> str:
    return f"{reply.status_code} {' '.join(reply.text.split())[:200]}"


def _limit_wait(reply: httpx.Response) -> float | None:
    """How long a rate limit asks us to wait; None if the reply is no rate limit."""
    if reply.status_code not in (403, 429):
        return None
    headers = reply.headers
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    for prefix in ("x-ratelimit", "ratelimit"):  # GitHub's, GitLab's
        reset = headers.get(f"{prefix}-reset", "")
        if headers.get(f"{prefix}-remaining") == "0" and reset.isdecimal():
            return max(int(reset) - time.time(), 0.0) + 1
    limited = reply.status_code == 429 or "rate limit" in reply.text.lower()
    return _UNSTATED_WAIT if limited else None
