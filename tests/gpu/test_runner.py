"""What keeps one stage of `make gpu` from costing the others their time on a card."""

import os
import subprocess
import sys
import time
from pathlib import Path

import torch

from gpu import runner, wheels
from gpu.reference_timers import profiled_kernels

from support.project import REPOSITORY

# The runner ends all of its process's descendants, so it cannot run in pytest's.
RUN = """
import pathlib, sys
from gpu.runner import run_stages

commands = {str(n): ["sh", "-c", line] for n, line in enumerate(sys.argv[1:], 1)}
sys.exit(0 if run_stages(commands, pathlib.Path(), limit=1) else 1)
"""


def run(folder, *lines):
    env = os.environ | {"PYTHONPATH": str(REPOSITORY / "tests")}
    done = subprocess.run([sys.executable, "-c", RUN, *lines], cwd=folder, env=env, timeout=60)
    summary = (folder / "figures.txt").read_text().partition("== summary\n")[2]
    return done.returncode, [line[3:].partition(" (")[0] for line in summary.splitlines()]


def test_a_missed_target_is_told_apart_and_still_counts_as_finished(tmp_path):
    found = run(tmp_path, "true", f"exit {runner.MET}", f"exit {runner.MISSED}")
    assert found == (0, ["finished", "finished, target met", "finished, target MISSED"])


def test_a_stage_that_fails_does_not_stop_the_next(tmp_path):
    assert run(tmp_path, "echo the cause >&2; exit 1", "true") == (1, ["FAILED", "finished"])
    assert "the cause" in (tmp_path / "figures.txt").read_text()


def test_a_stage_that_hangs_is_ended_with_all_that_it_started(tmp_path):
    hangs = "trap '' TERM; echo last words >&2; (setsid sleep 600 & echo $! > orphan); sleep 601"
    assert run(tmp_path, hangs, "! kill -0 $(cat orphan)") == (1, ["TIMED OUT", "finished"])
    log = (tmp_path / "1.log").read_text()
    assert [words in log for words in ("last words", "sleep 600", "sleep 601")] == [True] * 3
    assert not Path("/proc", (tmp_path / "orphan").read_text().strip()).exists()


def test_the_profilers_kernels_are_split_into_calls_without_the_flushes():
    """The rehearsal has no profiler to ask, so the CPU's operators stand for kernels here."""
    x = torch.ones(4)
    start = time.perf_counter()
    calls = profiled_kernels(lambda: x.neg().exp(), "cpu", flush_bytes=64)
    assert [len(kernels) for kernels in calls] == [2] * 50
    assert 1e-6 < calls[-1][-1][1] - calls[0][0][0] < time.perf_counter() - start


def test_a_host_keeps_its_own_torch_whatever_version_benchsys_requires():
    names = {line.partition(">")[0] for line in wheels.requirements()}
    assert "ray" in names
    assert not names & {"torch", "benchsys"}
