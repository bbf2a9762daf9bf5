"""On a card: the checker's verdicts on the zoo, and the timer beside Triton's."""

import json
import subprocess
import sys

from perf.checker import tally
from perf.commands import timed

ZOO_ON_THE_CARD = """
import dataclasses, runpy

from benchsys import Kernel

# These compute in numpy or oneDNN, or into a tensor on the host.
HOST_ONLY = ("right_sequential", "right_onednn", "wrong_reuses_output")

def moved(impl):
    def function(*tensors):
        with torch.device("cuda"):
            return impl.function(*tensors)

    return dataclasses.replace(impl, function=function, device="cuda")

for name, job in runpy.run_path({file!r}).items():
    if isinstance(job, Kernel):
        job.impls = {{n: moved(impl) for n, impl in job.impls.items() if n not in HOST_ONLY}}
        globals()[name] = job
"""

LIBRARY = """
import torch
import torch.nn.functional as F

def chain(x):
    for _ in range(40):
        x = -x
    return x

KERNELS = {
    "relu_4_kB": (torch.relu, [(1024,)], "float32"),
    "relu_16_MB": (torch.relu, [(4096, 1024)], "float32"),
    "softmax": (lambda x: x.softmax(-1), [(2048, 1000)], "float32"),
    "conv": (F.conv2d, [(4, 64, 56, 56), (64, 64, 3, 3)], "float16"),
    "matmul": (torch.mm, [(1024, 1024)] * 2, "float32"),
    "chain": (chain, [(1024,)], "float32"),
    "chain_as_graph": (chain, [(1024,)], "float32"),
}
"""

JOBS = """
import mylib

for name, (function, shapes, dtype) in mylib.KERNELS.items():
    inputs = [Input(*shape) for shape in shapes]
    job = kernel(name=name, inputs=inputs, dtypes=[dtype], cuda_graph="graph" in name)(function)
    job.impl("stock", device="cuda")(function)
"""

TRITON = """
import json, torch, mylib
from triton.testing import do_bench, do_bench_cudagraph

found = {}
for name, (function, shapes, dtype) in mylib.KERNELS.items():
    inputs = [torch.randn(shape, dtype=getattr(torch, dtype), device="cuda") for shape in shapes]
    bench = do_bench_cudagraph if "graph" in name else do_bench
    found[name] = [bench(lambda: function(*inputs), return_mode="median") / 1e3 for _ in range(3)]
print(json.dumps(found))
"""

COMPARED = """
@kernel(inputs=[Input(32, 1000, grad=True)])
def softmax(x):
    return x.softmax(-1)

softmax.impl("same", device="cuda")(lambda x: x.softmax(-1))

@kernel(inputs=[Input(512, 512)] * 2)
def products(a, b):
    return a @ b

def repeated(count):
    return lambda a, b: [a @ b for _ in range(count)][-1]

products.impl("same", device="cuda")(repeated(20))
products.impl("3_per_cent_more", device="cuda")(repeated(33 + {more}))
"""


def _has_card():
    import torch

    return torch.cuda.is_available()


def zoo(project, folder):
    if _has_card():
        for file in folder.glob("*.py"):
            project.job(ZOO_ON_THE_CARD.format(file=str(file)), f"jobs/{file.name}")
        seconds, done = timed(project, "check", "--seed", 1, "--json")
        yield f"{seconds:.0f} s; {tally(done.results)}"


def beside_do_bench(project):
    if not _has_card():
        return
    project.write("mylib.py", LIBRARY)
    project.job(JOBS)
    done = project.json("run")
    assert done.code == 0, done
    theirs = json.loads(subprocess.check_output([sys.executable, "-c", TRITON], cwd=project.root))
    for name, times in theirs.items():
        result = done.one(job=name)
        ours, (low, high) = result["metrics"]["seconds"], result["intervals"]["seconds"]
        yield (
            f"{name}: {ours * 1e6:.2f} µs ({low * 1e6:.2f} to {high * 1e6:.2f}); "
            f"Triton {', '.join(f'{seconds * 1e6:.2f}' for seconds in times)} µs"
        )


def comparison(project):
    if not _has_card():
        return
    project.job(COMPARED.format(more=0))
    project.commit()
    project.job(COMPARED.format(more=1))
    seconds, done = timed(project, "compare", "HEAD", "--json")
    for row in done.results:
        yield (
            f"{row['job']} {row['impl']} {row['metric']}: {row['verdict']}, "
            f"{row['ratio']:.4f} ({row['low']:.4f} to {row['high']:.4f})"
        )
    yield f"{seconds:.0f} s"
