"""The environment in which a Ray that we start talks to this machine alone.

By default Ray listens on the outside interface, reports usage, and asks cloud metadata addresses
which cloud it is on. It does the last even with reporting off, unless it finds a cluster
configuration in its HOME (`get_cluster_config_to_report` in its `usage_lib.py`).
"""

import contextlib
import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchsys.worker.environment import without_secrets
from benchsys.worker.forks import REAL_HOME, SCRATCH

BEFORE_IMPORT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Ray reads these when it is imported."""
RECONNECT = "RAY_gcs_rpc_server_reconnect_timeout_s"
"""How long Ray's processes wait for a dead head to come back."""

_LONGEST_TEMP = 15  # Ray's socket paths add about 90 characters, and the limit is 107
_CLEAN_UP_SECONDS = 5.0


@contextlib.contextmanager
def private_home() -> Iterator[Path]:
    """A folder for Ray's HOME, token, sockets and logs, and for the workers' scratch files."""
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_TEMP else "/tmp"
    with (
        tempfile.TemporaryDirectory(
            prefix="benchsys-", dir=parent, ignore_cleanup_errors=True
        ) as home,
        tempfile.TemporaryDirectory(prefix="benchsys-", ignore_cleanup_errors=True) as scratch,
    ):
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        Path(home, ".ray").mkdir(0o700)  # Ray would make a token too, and print a line about it
        (token := Path(home, ".ray", "auth_token")).touch(0o600)
        token.write_text(secrets.token_hex(32))
        Path(home, "scratch").symlink_to(scratch)
        try:
            yield Path(home)
        finally:  # a fork server removes its folder last, when all its children have ended
            deadline = time.monotonic() + _CLEAN_UP_SECONDS
            while any(Path(scratch).iterdir()) and time.monotonic() < deadline:
                time.sleep(0.02)


@contextlib.contextmanager
def ray_environment(home: Path) -> Iterator[None]:
    """Ray's processes must be started inside this. Users' code gets the real HOME back."""
    before = dict(os.environ)
    ours = {"HOME": str(home), REAL_HOME: str(Path.home()), SCRATCH: str(home / "scratch")}
    ours["RAY_TMPDIR"] = str(home)
    ours["RAY_worker_niceness"] = "0"  # at Ray's 15, any other program takes a timed child's core
    ours["RAY_AUTH_MODE"] = "token"  # older releases let any user of this machine in by default
    # A cluster that `ray.init` did not start would report that its reporting is off.
    ours["RAY_USAGE_STATS_REPORT_URL"] = ""
    ours[RECONNECT] = "5"  # nothing restarts this one
    inherited = {k: v for k, v in without_secrets(before).items() if k != "RAY_ADDRESS"}
    try:
        os.environ.clear()
        os.environ.update(inherited | BEFORE_IMPORT | ours)
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
