"""benchsys beside other tools, on the same kernels and slowdowns. It needs the extra `peers`."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import time

from perf import verdicts, workloads
from perf.verdicts import Call

KERNELS = ["mm224", "mm416", "conv36", "conv64", "attention128", "linear256"]
KIND = f"{{name: COMPUTE[name] for name in {KERNELS}}}"
TRIALS = 3
PYTEST = """
import pytest, torch, mylib

torch.set_num_threads(1)


@pytest.mark.parametrize("name", mylib.KERNELS)
def test(benchmark, name):
    benchmark(mylib.KERNELS[name], *(torch.randn(shape) for shape in mylib.SHAPES[name]))
"""
ASV = """
import torch, mylib


class Kernels:
    params = list(mylib.KERNELS)

    def setup(self, name):
        torch.set_num_threads(1)
        self.inputs = [torch.randn(shape) for shape in mylib.SHAPES[name]]

    def time_call(self, name):
        mylib.KERNELS[name](*self.inputs)
"""
INSTALL = f"""
import pathlib, shutil, sysconfig

shutil.copy("mylib.py", site := sysconfig.get_path("purelib"))
pathlib.Path(site, "torch.pth").write_text({sysconfig.get_path("purelib")!r})
"""


def pytest_benchmark(project, slowdowns, seconds):
    """It has no test of significance: `--benchmark-compare-fail` is a plain threshold."""
    project.write("test_kernels.py", PYTEST)
    medians, each = [], seconds / 2 / len(KERNELS)
    for side in ({}, slowdowns):
        project.write("mylib.py", workloads.source(KIND, side))
        options = [f"--benchmark-max-time={each}", "--benchmark-json=times.json"]
        command = [sys.executable, "-B", "-m", "pytest", "test_kernels.py", *options]
        subprocess.run(command, cwd=project.root, check=True, capture_output=True)
        found = json.loads((project.root / "times.json").read_text())["benchmarks"]
        medians.append({row["param"]: row["stats"]["median"] for row in found})
    return [
        verdicts.by_threshold(1 + slowdowns.get(n, 0), medians[1][n] / medians[0][n])
        for n in KERNELS
    ]


def asv(project, slowdowns, seconds):
    """At its own pace, with its own test, and the threshold that the others have."""
    settings = {
        "version": 1,
        "project": "mylib",
        "repo": ".",
        "branches": ["main"],
        "environment_type": "virtualenv",
        "build_command": [],
        "install_command": ["in-dir={build_dir} python {conf_dir}/install.py"],
        "uninstall_command": [],
    }
    project.write("asv.conf.json", json.dumps(settings))
    project.write("benchmarks/__init__.py", ASV)
    project.write("install.py", INSTALL)
    commits = []
    for side in ({}, slowdowns):
        project.write("mylib.py", workloads.source(KIND, side))
        project.git("commit", "-qm", "a side", "--allow-empty", "mylib.py")
        commits.append(project.git("rev-parse", "HEAD"))
    home = {"HOME": str(project.root.parent)}

    def run(*arguments):
        command = [sys.executable, "-m", "asv", *arguments]
        return subprocess.run(
            command, cwd=project.root, env=os.environ | home, capture_output=True, text=True
        )

    run("machine", "--yes")
    done = run("continuous", "--factor", str(1 + verdicts.THRESHOLD), *commits)
    marks = {
        n: m for m, n in re.findall(r"^\| ([+-]) .*time_call\('(\w+)'\)", done.stdout, re.MULTILINE)
    }
    files = [next(project.root.glob(f"results/*/{sha[:8]}*.json"), None) for sha in commits]
    assert all(files), done.stdout + done.stderr
    base, head = (json.loads(f.read_text())["results"]["Kernels.time_call"][0] for f in files)
    project.write("mylib.py", workloads.source(KIND, {}))
    project.git("commit", "-qm", "the base again", "--allow-empty", "mylib.py")
    words = {"+": "slower", "-": "faster", None: "same"}
    return [
        Call(1 + slowdowns.get(name, 0), words[marks.get(name)], after / before)
        for name, before, after in zip(KERNELS, base, head, strict=True)
    ]


def head_to_head(project):
    """On a busy machine. The peers that take a time may measure for benchsys's whole wall time."""
    verdicts.prepare(project, KIND)
    project.write(".git/info/exclude", "env/\nresults/\n")
    tools = {
        "Timer": lambda *given: verdicts.torch_timer(project, KIND, *given),
        "pytest-benchmark": lambda *given: pytest_benchmark(project, *given),
        "asv": lambda *given: asv(project, *given),
    }
    # asv builds its environment once; and it must mark a kernel that takes three times as long.
    assert asv(project, {KERNELS[0]: 2.0}, 0)[0].verdict == "slower"
    found = {name: ([], []) for name in ("benchsys", *tools)}
    with workloads.machine("busy"):
        for slowdowns in (own for n in range(TRIALS) for own in ({}, verdicts.injected(KIND, n))):
            calls, seconds = verdicts.ours(project, KIND, slowdowns)
            found["benchsys"][0].append(calls)
            found["benchsys"][1].append(seconds)
            for name, tool in tools.items():
                start = time.perf_counter()
                found[name][0].append(tool(slowdowns, seconds))
                found[name][1].append(time.perf_counter() - start)
    for name, (calls, seconds) in found.items():
        yield f"{name}: {verdicts.figures(calls)}; {sum(seconds) / len(seconds):.0f} s to a verdict"
    ours, *theirs = (verdicts.error(calls) for calls, _ in found.values())
    yield f"the best peer's error is {min(theirs) / ours:.1f} times benchsys's (target 10)"
