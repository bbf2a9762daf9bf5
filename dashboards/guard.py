"""Who may read and write: the Host header, the token, and requests from other sites."""

import hmac
import ipaddress
import secrets
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from flask import abort, redirect, request, url_for
from werkzeug.wrappers import Response

from benchsys.errors import UsageError

from . import query

_MIN_TOKEN = 16
_COOKIE, _COOKIE_SECONDS = "benchsys", 30 * 86_400
_HEADERS = {
    # plotly writes style attributes and elements. No page has an inline script.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))


@dataclass(frozen=True)
class Guard:
    bound: str = "127.0.0.1"
    token: str | None = None
    names: frozenset[str] = frozenset()
    """The host names that it answers to, besides loopback's."""
    url: str = ""
    """Where visitors find it, if that is known."""
    form_key: str = field(default_factory=secrets.token_urlsafe)
    """Every form carries it, and another site cannot read it."""

    def __post_init__(self) -> None:
        if self.token is None and not is_loopback(self.bound):
            raise UsageError(
                f"serving on {self.bound} needs a token, since other machines can reach it: set "
                "BENCHSYS_TOKEN, for example to the output of `openssl rand -hex 16`"
            )
        if self.token is not None and not self.token.strip():
            raise UsageError(
                f"the token is empty: give BENCHSYS_TOKEN or --token at least {_MIN_TOKEN} "
                "characters, or unset it to serve on loopback without one"
            )
        if self.token is not None and len(self.token.strip()) < _MIN_TOKEN:
            raise UsageError(f"the token must have at least {_MIN_TOKEN} characters")

    @property
    def key(self) -> str:
        """With a token it outlasts a restart, and so does a form that is open in a browser."""
        return _derived(self.token, "form") if self.token else self.form_key

    def admit(self) -> Response | None:
        self._check_host()
        if request.endpoint == "static":
            return None
        if self.token:
            if (given := request.form.get("token", request.args.get("token"))) is not None:
                return self._sign_in(given, self.token)
            scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
            # A dashboard under a shorter path of the same host has a cookie of the same name.
            ticket = _derived(self.token, "signed in")
            known = any(_equal(cookie, ticket) for cookie in request.cookies.getlist(_COOKIE))
            if not (known or (scheme.lower() == "bearer" and _equal(bearer, self.token))):
                abort(401, "This dashboard needs its token.")
        if request.method not in ("GET", "HEAD", "OPTIONS") and request.url_rule:
            self._check_origin()
        return None

    def _check_host(self) -> None:
        """Against DNS rebinding, which needs a name: an address is safe."""
        host = host_of(f"//{request.host}")
        by_address = _address(host) is not None and not is_loopback(self.bound)
        if not (is_loopback(host) or by_address or host in {*self.names, self.bound.lower()}):
            abort(400, f"This server is not known as {host!r}: start it with --allow-host.")

    def _check_origin(self) -> None:
        origin, site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site")
        if site:
            foreign = site not in ("same-origin", "none")
        else:  # browsers send no Sec-Fetch-Site over plain HTTP, except to loopback
            foreign = origin is not None and not (
                origin.partition("://")[2] == request.host or host_of(origin) in self.names
            )
        if foreign:
            abort(403, "Another site sent this request.")
        if site != "same-origin" and not _equal(request.form.get("key", ""), self.key):
            abort(403, "This form is out of date: reload the page and send it again.")

    def _sign_in(self, given: str, token: str) -> Response:
        if not _equal(given, token):
            abort(401, "That is not this dashboard's token.")
        rest = {name: value for name, value in request.args.items() if name != "token"}
        is_form = request.url_rule and "GET" not in (request.url_rule.methods or ())
        response = redirect(url_for("pages.home") if is_form else query.address(rest), 303)
        ticket = _derived(token, "signed in")
        response.set_cookie(_COOKIE, ticket, _COOKIE_SECONDS, **self._cookie_scope())
        return response

    def sign_out(self) -> Response:
        response = redirect(url_for("pages.home"), 303)
        response.delete_cookie(_COOKIE, **self._cookie_scope())
        return response

    def _cookie_scope(self) -> dict[str, Any]:
        """Lax, so that a link in a pull request opens without signing in again."""
        secure = request.headers.get("Origin", self.url).startswith("https://")
        path = request.script_root or "/"
        return {"path": path, "secure": secure, "httponly": True, "samesite": "Lax"}


def _derived(token: str, purpose: str) -> str:
    return hmac.new(token.encode(errors="replace"), purpose.encode(), "sha256").hexdigest()


def with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-cache, private")
    return response
