"""A user's project in a temporary folder, driven through the real command."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
_FOREIGN = ("BENCHSYS_DB", "BENCHSYS_WEBHOOK", "RAY_ADDRESS", "GITHUB_", "GH_", "GITLAB_", "CI_")
PRELUDE = """\
import ctypes, os, pathlib, subprocess, sys, time
import torch
import torch.nn.functional as F
from benchsys import Budget, Input, Known, Metric, golden, kernel, model
"""


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        kept = {k: v for k, v in os.environ.items() if not k.startswith(_FOREIGN)}
        self.env = kept | {"COLUMNS": "80", "TEST_PROJECT": str(self.root)}

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def job(self, text, name="jobs/job.py"):
        return self.write(name, PRELUDE + textwrap.dedent(text))

    def start(self, *arguments, launcher=(), executable=None):
        return subprocess.Popen(
            [*launcher, sys.executable, "-P", "-m", "benchsys", *map(str, arguments)],
            executable=executable,
            cwd=self.root,
            env=self.env,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    def cli(self, *arguments):
        return finish(self.start(*arguments))

    def json(self, *arguments):
        return self.cli(*arguments, "--json")

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        done = subprocess.run(
            ["git", *identity, *arguments],
            cwd=self.root,
            capture_output=True,
            text=True,
            check=True,
        )
        return done.stdout.strip()

    def commit(self, subject="a change"):
        if not (self.root / ".git").exists():
            self.git("init", "-qb", "main")
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-qm", subject)
        return self.git("rev-parse", "HEAD")

    def processes(self):
        return list(self.pids().values())

    def pids(self):
        """Those that this project's commands started and that still run."""
        marker, found = f"TEST_PROJECT={self.root}\0".encode(), {}
        for environ in Path("/proc").glob("[0-9]*/environ"):
            try:
                if marker in environ.read_bytes():
                    found[int(environ.parent.name)] = (environ.parent / "cmdline").read_text()
            except OSError:
                continue
        return found


class Finished:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err

    def __repr__(self):
        return f"exit {self.code}\n{self.out[-3000:]}\n{self.err[-3000:]}"

    @property
    def document(self):
        assert self.out, self
        return json.loads(self.out)

    @property
    def results(self):
        return self.document["results"]

    def one(self, **wanted):
        found = [r for r in self.results if wanted.items() <= (r | r["params"]).items()]
        assert len(found) == 1, (wanted, self)
        return found[0]

    def refused(self, *words):
        assert self.code == 2, self
        assert "Traceback" not in self.err
        assert all(word in self.err for word in words), self
        return True


def finish(process):
    try:
        out, err = process.communicate(timeout=900)
    finally:
        process.kill()
    return Finished(process.returncode, out, err)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value
