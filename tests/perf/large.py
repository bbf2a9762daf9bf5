"""A check of production shapes, beside one plain comparison in float64."""

import contextlib
import resource
import subprocess
import sys
import threading
import time
from pathlib import Path

from support.project import finish

SHAPES = {"gated 12,288": (96, 3072, 12288), "Llama-8B": (128, 4096, 14336)}
GATED = """
def gated(x, gate, up):
    return F.silu(x @ gate.T) * (x @ up.T)
"""
JOB = """
job = kernel(name="gated", inputs=[Input(*s) for s in {shapes}], dtypes=["bfloat16"])(gated)
job.impl("eager")(gated)
"""
PLAIN = """
torch.set_num_threads(1)
inputs = [torch.randn(s).bfloat16() for s in {shapes}]
got, expected = gated(*inputs), gated(*(x.double() for x in inputs))
assert (got - expected).norm() < 0.01 * expected.norm()
"""


def gated_projections(project):
    """Start-up is the time of the same two commands on a tiny shape."""
    plain_start, check_start, _, _ = _both(project, 2, 8, 8)
    for name, shape in SHAPES.items():
        plain, check, peak, result = _both(project, *shape)
        kinds = {step.split()[0] for step in result["tried"]}
        yield f"{name}: {result['status']} on {len(kinds)} kinds of input, peak {peak / 1e9:.1f} GB"
        for clock, ours, theirs, our_start, their_start in zip(
            ("wall", "CPU"), check, plain, check_start, plain_start, strict=True
        ):
            yield (
                f"{name}: {clock} {ours:.1f} s against {theirs:.1f} s for one plain comparison: "
                f"{ours / theirs:.1f} times (target 4), "
                f"{(ours - our_start) / (theirs - their_start):.1f} without start-up"
            )


def _both(project, tokens, width, hidden):
    shapes = [(tokens, width), (hidden, width), (hidden, width)]
    project.job(GATED + JOB.format(shapes=shapes))
    source = "import torch\nimport torch.nn.functional as F\n" + GATED + PLAIN.format(shapes=shapes)
    script = project.write("plain.py", source)
    wall, cpu = time.perf_counter(), _cpu_of_children()
    subprocess.run([sys.executable, script], check=True)
    plain = time.perf_counter() - wall, _cpu_of_children() - cpu
    wall, cpu = time.perf_counter(), _cpu_of_children()
    with _watched(project) as peak:
        done = finish(project.start("check", "--json"))
        seconds = time.perf_counter() - wall
    return plain, (seconds, _cpu_of_children() - cpu), peak[0], done.one(impl="eager")


def _cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextlib.contextmanager
def _watched(project):
    """Yields a list that holds the largest total PSS of the project's processes so far."""
    peak, stop = [0], threading.Event()

    def watch():
        while not stop.wait(0.2):
            peak[0] = max(peak[0], _pss(project))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peak
    finally:
        stop.set()
        thread.join()


def _pss(project):
    marker, total = f"TEST_PROJECT={project.root}\0".encode(), 0
    for environ in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            if marker in environ.read_bytes():
                lines = (environ.parent / "smaps_rollup").read_text().splitlines()
                total += sum(1024 * int(x.split()[1]) for x in lines if x.startswith("Pss:"))
    return total
