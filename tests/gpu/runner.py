"""Runs the stages in turn, each under a time limit, and ends whatever each leaves behind."""

import contextlib
import ctypes
import os
import signal
import subprocess
import time
from pathlib import Path

NO_TARGET, MET, MISSED = 0, 10, 11
"""The exit codes of a stage that finished."""
_FINISHED = {NO_TARGET: "finished", MET: "finished, target met", MISSED: "finished, target MISSED"}
GRACE_SECONDS = 15
"""For a stage that was told to stop, to report the results that it has."""
_KILL_SECONDS = 5
_PR_SET_CHILD_SUBREAPER = 36


def say(results, text):
    with (results / "figures.txt").open("a") as figures:
        print(text, file=figures)
    print(text, flush=True)


def run_stages(commands, results, limit, env=None):
    """Whether all finished. A command's standard error goes to the log of its name."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans stay among our descendants
    summary, finished = [], True
    for name, command in commands.items():
        say(results, f"\n== {name}")
        start, log = time.monotonic(), results / f"{name}.log"
        code = _run(command, log, limit, env)
        outcome = _FINISHED.get(code, "TIMED OUT" if code is None else "FAILED")
        if code not in _FINISHED:
            finished = False
            tail = log.read_text(errors="replace").splitlines()[-8:]
            say(results, "\n  | ".join([f"{log.name} ends with:", *(t[:200] for t in tail)]))
        if left := _end_descendants():
            say(results, f"these processes cannot be killed, and may disturb what follows: {left}")
        summary.append(f"{name}: {outcome} ({time.monotonic() - start:.0f} s)")
        say(results, summary[-1])
    if len(summary) > 1:
        say(results, "\n".join(["\n== summary", *summary]))
    return finished


def _run(command, log, limit, env):
    """The exit code, or None after a time-out."""
    log.unlink(missing_ok=True)
    with log.open("a") as errors:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stderr=errors, env=env, start_new_session=True
        )
        try:
            return process.wait(limit)
        except subprocess.TimeoutExpired:
            listing = [f"stopped after {limit:g} s, with these processes:"]
            print(*listing, *map(_describe, _descendants()), sep="\n", file=errors, flush=True)
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(min(limit, GRACE_SECONDS))
            return None
        except KeyboardInterrupt:
            _end_descendants()
            raise


def _read(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def _status(pid):
    """Its state and its parent's id, unless it is gone."""
    return _read(pid, "stat").rpartition(")")[2].split()[:2]


def _describe(pid):
    command = _read(pid, "cmdline").replace("\0", " ")[:120]
    return f"{pid}: state and parent {_status(pid)}, waits in {_read(pid, 'wchan')!r}: {command}"


def _descendants():
    parents = {int(p.name): _status(p.name)[1:] for p in Path("/proc").glob("[0-9]*")}
    found = [os.getpid()]
    for ancestor in found:
        found += [pid for pid, parent in parents.items() if parent == [str(ancestor)]]
    return found[1:]


def _end_descendants():
    """Returns those that outlast it, as one that is stuck in a driver does."""
    deadline = time.monotonic() + _KILL_SECONDS
    while (left := _descendants()) and time.monotonic() < deadline:
        for pid in left:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, os.WNOHANG)
        time.sleep(0.02)
    return left
