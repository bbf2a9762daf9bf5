"""The peak of a process's memory, also in containers that tell less than Linux does."""

import subprocess
import sys

import pytest

from benchsys.devices import host

MEGABYTE = 1 << 20
WATCH = """
import os, pathlib, sys
from unittest import mock
from benchsys.devices.cpu import CPU

if os.fork():  # as a child is; a new program would inherit the test's own peak
    sys.exit(os.wait()[1] != 0)
lacks, earlier, watched = sys.argv[1], *map(int, sys.argv[2:])
read = pathlib.Path.read_text
if "reset" in lacks:
    pathlib.Path.write_text = mock.Mock(side_effect=FileNotFoundError)
if "VmHWM" in lacks:
    pathlib.Path.read_text = lambda path: read(path).replace("VmHWM", "Other")
b"x" * (earlier << 20)
peak = CPU.watch_memory()
b"x" * (watched << 20)
print(peak())
"""


@pytest.mark.parametrize(
    ("lacks", "earlier", "watched", "wanted"),
    [
        ("nothing", 100, 50, 50),
        ("reset", 50, 100, 100),
        ("reset", 100, 50, 0),
        ("reset VmHWM", 50, 100, 100),
        ("reset VmHWM", 100, 50, 0),
    ],
)
def test_the_peak_is_right_or_not_told(lacks, earlier, watched, wanted):
    command = [sys.executable, "-c", WATCH, lacks, str(earlier), str(watched)]
    if lacks == "nothing" and not host.reset_peak():
        pytest.skip("this container cannot reset the peak")
    assert int(subprocess.check_output(command)) / MEGABYTE == pytest.approx(wanted, rel=0.1)


def test_without_the_parts_of_a_process_its_whole_size_counts(monkeypatch, tmp_path):
    (tmp_path / "7").mkdir()
    (tmp_path / "7/status").write_text("VmSize:\t9000 kB\nVmRSS:\t2048 kB\nVmData:\t4000 kB\n")
    monkeypatch.setattr(host, "_PROC", tmp_path)
    assert host.resident_bytes(7, "RssAnon") == 2 * MEGABYTE
