"""Serving the app."""

import logging
import re
import socket
from collections.abc import Callable, Collection
from urllib.parse import quote, unquote, urlsplit

from waitress.server import create_server

from benchsys.errors import UsageError

from .app import create_app
from .guard import Guard, host_of, is_loopback
from .site import Site


def guard_for(host: str, token: str | None, names: Collection[str], address: str | None) -> Guard:
    """`address` is where visitors find the dashboard."""
    if address and not (host_of(address) and re.fullmatch(r"https?://[^\s?#]+", address)):
        raise UsageError(
            f"the dashboard's address must be like https://example.org/benchsys, not {address!r}"
        )
    allowed = {host_of(name if "//" in name else f"//{name}") for name in (*names, address or "")}
    if not is_loopback(host):
        allowed.add(socket.gethostname().lower())
    return Guard(host, token, frozenset(allowed - {""}), address or "")


def serve(site: Site, guard: Guard, port: int, announce: Callable[[str], None]) -> None:
    """Until it is interrupted."""
    host = guard.bound
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        raise UsageError(
            f"cannot listen on {host}, port {port}: {cause}; choose another --port or --host"
        ) from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page's files arrive together
    app = create_app(site, guard)
    for name in app.jinja_env.list_templates():
        app.jinja_env.get_template(name)
    # Every link comes from Flask's `url_for` or from `query.address`, which both add this.
    prefix = quote(unquote(urlsplit(guard.url).path)).rstrip("/")
    server = create_server(
        app, sockets=[listener], ident="benchsys", url_prefix=unquote(prefix, "latin-1")
    )
    shown = socket.gethostname() if host in ("0.0.0.0", "::") else host
    announce(
        f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}{prefix}/"
    )
    server.run()
