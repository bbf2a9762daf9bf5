"""A real PostgreSQL server on loopback, started from the installed binaries."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "s3cret-pass"


def binaries():
    on_path = [Path(found).resolve().parent] if (found := shutil.which("pg_ctl")) else []
    return next(
        iter([*on_path, *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]), None
    )


class Postgres:
    def __init__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="pg-", dir="/tmp"))
        self._user = "postgres" if os.geteuid() == 0 else None  # the server refuses root
        self._names = itertools.count()
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        # Bound but not listening, it admits the server, and keeps the port while that is stopped.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        self._run(
            "initdb",
            "-D",
            "data",
            "-U",
            "bench",
            "-E",
            "UTF8",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-N",
        )
        self.start()

    def _run(self, program, *arguments):
        command = [binaries() / program, *arguments]
        env = os.environ | {"PGPASSWORD": PASSWORD}
        subprocess.run(
            command,
            cwd=self._folder,
            user=self._user,
            env=env,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -F"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", mode)

    def new_database(self, *options):
        name, server = f"bench{next(self._names)}", ("-h", "127.0.0.1", "-p", str(self.port))
        self._run("createdb", *server, "-U", "bench", *options, name)
        return f"postgresql://bench:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def close(self):
        self.stop()
        self._reserved.close()
        shutil.rmtree(self._folder)
