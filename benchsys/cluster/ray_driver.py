"""Ray's driver: the process that starts or joins Ray, and holds the pool for the coordinator."""

import contextlib
import gc
import logging
import os
import queue
import shutil
import socket
import sys
import traceback
from collections.abc import Iterator
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from pathlib import Path
from urllib.parse import urlsplit

from benchsys.cluster.loopback import BEFORE_IMPORT, ray_environment
from benchsys.devices.host import usable_cores
from benchsys.errors import BenchsysError, MachineError, UnfinishedError, UsageError, machine_fault

_OBJECT_STORE_BYTES = 512 << 20  # it holds only results and the shipped code
_QUIET = {"log_to_driver": False, "logging_level": logging.ERROR}


class _Driver(contextlib.ExitStack):
    home: Path | None = None

    def open(self, address: str | None, home: Path | None, level: int) -> None:
        logging.getLogger("benchsys").setLevel(level)
        self.home = home
        # Under `uv run`, Ray would upload the working folder, secrets and all, and start each
        # worker with `uv run` in that copy. The nodes have benchsys, and it ships the code itself.
        os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
        self.enter_context(_embedded(home) if home else _joined(str(address)))
        from benchsys.cluster.ray_pool import RayPool

        self.pool = RayPool()
        self.callback(self.pool.cancel)


def serve(coordinator: Connection) -> None:
    """Until the coordinator hangs up, as it also does when it is killed."""
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    logging.getLogger("benchsys").addHandler(QueueHandler(records))
    parent = os.getppid()
    with contextlib.suppress(EOFError, ConnectionError), _Driver() as driver:
        while True:
            method, arguments = coordinator.recv()
            value = error = None
            try:
                value = getattr(driver if method == "open" else driver.pool, method)(*arguments)
            except Exception as raised:
                error = _without_ray(raised)
            coordinator.send((value, error, [records.get() for _ in range(records.qsize())]))
    if driver.home and os.getppid() != parent:
        shutil.rmtree(driver.home.joinpath("scratch").resolve(), ignore_errors=True)
        shutil.rmtree(driver.home, ignore_errors=True)


def _without_ray(error: Exception) -> Exception:
    """An error that the coordinator can read without importing Ray."""
    if isinstance(error, BenchsysError):
        return error
    if fault := machine_fault(error):
        return MachineError(fault)
    if type(error).__module__.partition(".")[0] == "ray":
        return MachineError(f"Ray fails: {_first_line(error)}")
    return RuntimeError("in Ray's driver:\n" + "".join(traceback.format_exception(error)))


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or repr(error)


@contextlib.contextmanager
def _embedded(home: Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with ray_environment(home):
            import ray

            stack.callback(ray.shutdown)
            try:
                ray.init(
                    address="local",
                    num_cpus=usable_cores(),  # Ray rounds a quota below one CPU down to none
                    include_dashboard=False,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    **_QUIET,  # type: ignore[arg-type]
                )
            except Exception as error:
                cause = machine_fault(error) or _first_line(error)
                raise MachineError(f"cannot start Ray: {cause}") from None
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
        cause = _first_line(error)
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


if __name__ == "__main__":
    os.set_inheritable(descriptor := int(sys.argv[1]), False)
    serve(Connection(descriptor))
    gc.freeze()  # the coordinator waits for this exit, and Python would first collect all of Ray
