"""Signals, lost terminals and faults of the machine end a command with the exit code 3."""

import errno
import os
import signal
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import click
import pytest

from benchsys.cli import browsing
from benchsys.errors import UsageError

from support.in_process import InProcess, in_this_process
from support.project import finish, wait_for
from support.sweeps import stored, waiting_job

HERE = ("--address", "in-process")
COMMAND = [sys.executable, "-P", "-m", "benchsys"]


def states(project):
    return [run["state"] for run in InProcess(project).json("show", "--runs").document["runs"]]


def test_a_closed_terminal_interrupts_a_run(project):
    gate, (window, terminal) = waiting_job(project, quick=1, plain=True), os.openpty()
    process = subprocess.Popen(
        [*COMMAND, "run", "--rounds", "1", *HERE],
        cwd=project.root,
        env=project.env | {"TERM": "xterm"},
        preexec_fn=lambda: (signal.signal(signal.SIGHUP, signal.SIG_DFL), os.login_tty(terminal)),
    )
    os.close(terminal)
    wait_for(lambda: os.read(window, 4096) and gate.reached())
    os.close(window)
    process.send_signal(signal.SIGHUP)  # the shell's, after the kernel's
    assert process.wait(60) == 3
    assert (project.processes(), states(project)) == ([], ["interrupted"])


def test_under_nohup_only_sigterm_ends_a_backfill_which_then_goes_on(project):
    gate = waiting_job(project, quick=1, plain=True)
    project.commit()
    backfill = ("run", "--commits", "HEAD", "--rounds", "1", *HERE)
    process = subprocess.Popen(
        ["nohup", *COMMAND, *backfill],
        cwd=project.root,
        env=project.env,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    before = wait_for(lambda: gate.reached() and stored(project))
    process.send_signal(signal.SIGHUP)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1)
    assert states(project) == ["running"]
    process.terminate()
    done = finish(process)
    assert (done.code, "(interrupted)" in done.out, project.processes()) == (3, True, [])
    gate.open()
    assert InProcess(project).cli(*backfill).code == 0
    assert (states(project), stored(project)[:1], len(stored(project))) == (["finished"], before, 2)


def test_an_interrupted_night_prints_its_run(project):
    gate = waiting_job(project, quick=0, plain=True)
    project.commit()
    process = project.start("nightly", "--json", *HERE)
    wait_for(gate.reached)
    process.terminate()
    done = finish(process)
    assert (done.code, done.document["run"]["state"], project.processes()) == (3, "interrupted", [])


def test_an_interrupted_bisection_says_so(project):
    gate = waiting_job(project, quick=0, plain=True)
    commits = [project.commit(), project.commit()]
    process = project.start("bisect", *commits)
    wait_for(gate.reached)
    process.terminate()
    done = finish(process)
    assert (done.code, "(interrupted)" in done.err, project.processes()) == (3, True, []), done


@pytest.mark.parametrize("output", ["full", "closed"])
def test_output_that_cannot_be_written_is_no_finding(output):
    reading, writing = os.pipe()
    os.close(reading)
    with open("/dev/full" if output == "full" else writing, "w") as file:  # noqa: PTH123
        done = subprocess.run([*COMMAND, "--help"], stdout=file, stderr=subprocess.PIPE, text=True)
    said = "error: cannot write the output: No space left on device\n" * (output == "full")
    assert (done.returncode, done.stderr) == (3, said)


def worded(number, kind=UsageError):
    def fail():
        try:
            raise OSError(number, os.strerror(number))
        except OSError as error:
            raise kind(f"cannot write x: {error.strerror}") from None

    return fail


def signalled_in_a_finalizer():
    class Dropped:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    Dropped()
    wait_for(lambda: False, 20)


def signalled_in_an_import():
    try:
        signal.raise_signal(signal.SIGTERM)
    except KeyboardInterrupt:
        signal.raise_signal(signal.SIGINT)  # a repeat, while it cleans up
        raise ImportError("initialization failed") from None


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        (worded(errno.ENOSPC), 3, "cannot write x: No space"),
        (worded(errno.EDQUOT, click.BadParameter), 3, "cannot write x"),
        (worded(errno.ENOENT), 2, "cannot write x: No such"),
        (worded(errno.EACCES, click.BadParameter), 2, "cannot write x"),
        (OSError(errno.EMFILE, "Too many open files"), 3, "ulimit -n"),
        (MemoryError(), 3, "the memory has run out"),
        (RuntimeError("can't start new thread"), 3, "no further process or thread"),
        (EOFError(), 3, "benchsys itself failed"),
        (BrokenPipeError(), 3, "benchsys itself failed"),
        (GeneratorExit(), 3, "benchsys itself failed"),
        (signalled_in_a_finalizer, 3, "interrupted by SIGTERM"),
        (signalled_in_an_import, 3, "interrupted by SIG"),
    ],
)
def test_the_exit_code_tells_whose_fault_it_was(tmp_path, monkeypatch, fault, code, words):
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    with mock.patch.object(browsing, "project_here", side_effect=fault):
        done = in_this_process(tmp_path, ["show"])
    assert (done.code, words in done.err) == (code, True), done
    assert ("Traceback" in done.err) == ("itself" in words)


@pytest.mark.parametrize(("cases", "state"), [(1, "incomplete"), (6, "interrupted")])
def test_a_full_disk_is_not_the_fault_of_a_case(project, cases, state):
    waiting_job(project, quick=cases, waiting=0, plain=True)
    full = SimpleNamespace(f_blocks=9, f_bfree=0, f_bavail=0, f_frsize=4096, f_files=0)
    with (
        mock.patch("os.statvfs", return_value=full),
        mock.patch("benchsys.cluster.scheduler._PAUSE_SECONDS", 0),
    ):
        done = InProcess(project).json("run", "--rounds", 1, *HERE)
    assert (done.code, done.document["run"]["state"]) == (3, state)
    assert "a disk is full" in done.out
    assert {result["status"] for result in done.results} <= {"skipped"}
    resumed = InProcess(project).json("run", "--resume", *HERE)
    assert (resumed.code, [r["status"] for r in resumed.results]) == (0, ["pass"] * cases)
