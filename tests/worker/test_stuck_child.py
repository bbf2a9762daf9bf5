"""A child that cannot be reaped, as when it is stuck in a driver. Here a tracer holds it."""

import ctypes
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchsys.worker import forks

from support import servers
from support.in_process import InProcess

PTRACE_SEIZE, PATIENCE, LONG = 0x4206, 1.0, 40.0
JOB = """
import os, pathlib

job = kernel(name="neg", inputs=[Input(4)])(torch.neg)
job.impl("after")(torch.neg)

@job.impl("stuck")
def stuck(x):
    if not os.path.lexists(LINK):
        os.symlink(str(os.getpid()), LINK)
    time.sleep(600)
"""


def seize(link):
    """The tracer alone can now reap the process, and only from this thread."""
    deadline = time.monotonic() + 60
    while not link.is_symlink() and time.monotonic() < deadline:
        time.sleep(0.01)
    pid = int(link.readlink().name)
    return pid if ctypes.CDLL(None).ptrace(PTRACE_SEIZE, pid, None, None) == 0 else None


def test_it_is_waited_for_once_and_its_case_still_ends(project, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(forks, "DYING_SECONDS", PATIENCE)
    link, commands = tmp_path / "pid", InProcess(project)
    project.job(f"LINK = {str(link)!r}\n{JOB}")
    servers.start()
    server = forks.shared_server()
    with ThreadPoolExecutor(1) as tracer:
        seized = tracer.submit(seize, link)
        done = commands.json("check", "-k", "stuck", "--timeout", 1)
        if (pid := seized.result()) is None:
            pytest.skip("ptrace is not allowed here")
        assert done.one()["status"] == "timeout"
        assert caplog.text.count(f"process {pid} on") == 1 and "left behind" in caplog.text

        monkeypatch.setattr(forks, "DYING_SECONDS", LONG)
        start = time.monotonic()
        monkeypatch.setattr("benchsys.worker.job_servers.MOST_KEPT", 0)  # the fork server adopts it
        assert commands.json("check", "-k", "after").one()["status"] == "pass"
        assert time.monotonic() - start < LONG
        assert forks.shared_server() is server and Path(f"/proc/{pid}").exists()
        assert os.WTERMSIG(tracer.submit(os.waitpid, pid, 0).result()[1]) == signal.SIGKILL
    commands.json("check", "-k", "after")
    assert not Path(f"/proc/{pid}").exists()
