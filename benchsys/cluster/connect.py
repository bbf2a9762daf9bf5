"""Opening a pool: this machine, an embedded Ray or a cluster. Ray is imported no earlier."""

import contextlib
import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from urllib.parse import urlsplit

from benchsys.cluster.local_pool import local_pool
from benchsys.cluster.loopback import BEFORE_IMPORT, private_home, ray_environment
from benchsys.cluster.pool import Pool
from benchsys.errors import UnfinishedError, UsageError

IN_PROCESS = "in-process"
_log = logging.getLogger(__name__)
_OBJECT_STORE_BYTES = 512 << 20  # it holds only results and the shipped code
_QUIET = {"log_to_driver": False, "logging_level": logging.ERROR}


def pool_at(address: str | None, embedded: bool = True) -> AbstractContextManager[Pool]:
    """Given no cluster, it starts an `embedded` Ray, or else does without one."""
    here = address == IN_PROCESS or (not embedded and address in (None, "local"))
    return local_pool() if here else _ray_pool(address)


@contextlib.contextmanager
def _ray_pool(address: str | None) -> Iterator[Pool]:
    _log.info("connecting to Ray: %s", address or "an embedded one")
    on_sigterm = signal.getsignal(signal.SIGTERM)
    with (
        contextlib.redirect_stdout(sys.stderr),  # Ray prints its news, such as a node's death
        _embedded() if address in (None, "local") else _joined(str(address)),
    ):
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own would exit without a report
        from benchsys.cluster.ray_pool import RayPool

        pool = RayPool(can_grow=address not in (None, "local"))
        try:
            yield pool
        finally:
            pool.cancel()


@contextlib.contextmanager
def _embedded() -> Iterator[None]:
    if "ray" in sys.modules and sys.modules["ray._private.ray_constants"].ENABLE_RAY_CLUSTER:
        raise UsageError(
            "ray was imported before benchsys could confine it to loopback: import it later, "
            "or set RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0"
        )
    with private_home() as home, contextlib.ExitStack() as stack:
        with ray_environment(home):
            import ray

            stack.callback(ray.shutdown)
            ray.init(
                address="local",
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                **_QUIET,  # type: ignore[arg-type]
            )
        yield


@contextlib.contextmanager
def _joined(address: str) -> Iterator[None]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address != "auto" and _reach(address).startswith(("127.", "::1")):
        os.environ.update(BEFORE_IMPORT)  # or Ray asks for the route to a public address
    import ray

    try:
        ray.init(address=address, **_QUIET)  # type: ignore[arg-type]
    except Exception as error:
        cause = str(error).strip().splitlines()[0] if str(error).strip() else repr(error)
        raise UnfinishedError(f"cannot join the Ray cluster at {address}: {cause}") from None
    try:
        yield
    finally:
        ray.shutdown()


def _reach(address: str) -> str:
    """The head's IP address. Ray itself would retry a dead one for minutes."""
    try:
        url = urlsplit(f"//{address}")
        if "://" in address or not url.hostname or not url.port:
            raise ValueError
    except ValueError:
        raise UsageError(
            f"the address {address!r} must be HOST:PORT or 'auto'; Ray Client (ray://) cannot "
            "stream results, so run benchsys on a node of the cluster"
        ) from None
    try:
        with socket.create_connection((url.hostname, url.port), timeout=10) as connection:
            return str(connection.getpeername()[0])
    except OSError as error:
        raise UnfinishedError(f"no Ray cluster answers at {address}: {error}") from None
