"""Real kernels with slowdowns of a known size, and a way to keep the other core busy."""

import contextlib
import subprocess
import sys

LIBRARY = '''
import time

import torch
import torch.nn.functional as F

SLOWDOWN = {slowdowns}


def slowed(name, function):
    """Every kernel has this wrapper. It keeps the core busy for a share of the call's own time.

    Each call also spins for 20 µs, or the wrapper's own microseconds would use up a small share.
    """
    factor = 1 + SLOWDOWN.get(name, 0.0)

    def call(*inputs):
        start = time.thread_time()
        result = function(*inputs)
        end = start + factor * (time.thread_time() - start + 20e-6)
        while time.thread_time() < end:
            pass
        return result

    return call


def repeated(name, function):
    """For calls of microseconds, which reading a clock would disturb: some are made twice."""
    share, owed = SLOWDOWN.get(name, 0.0), 0.0

    def call(*inputs):
        nonlocal owed
        owed += share
        if owed >= 1:
            owed -= 1
            function(*inputs)
        return function(*inputs)

    return call


def attention(q, k, v):
    return torch.softmax(q @ k.mT / 8, -1) @ v


COMPUTE = {{
    **{{f"mm{{n}}": (torch.mm, [(n, n)] * 2) for n in (176, 224, 288, 352, 416, 512)}},
    **{{
        f"conv{{n}}": (F.conv2d, [(1, 32, n, n), (32, 32, 3, 3)]) for n in (28, 36, 48, 64, 80)
    }},
    **{{f"attention{{n}}": (attention, [(2, n, 64)] * 3) for n in (96, 128, 192, 256)}},
    **{{f"linear{{n}}": (F.linear, [(n, 256), (256, 256)]) for n in (96, 256, 768)}},
    **{{f"erf{{n}}": (torch.erf, [(n, 512)]) for n in (96, 192)}},
}}
MEMORY = {{
    **{{f"relu{{n}}": (torch.relu, [(n, 1024)]) for n in (256, 512, 1024, 1025, 2048)}},
    **{{f"add{{n}}": (torch.add, [(n, 1024)] * 2) for n in (256, 1024)}},
    "copy": (torch.clone, [(1024, 1024)]),
    "sum": (lambda x: x.sum(-1), [(1024, 1024)]),
    "scale_and_add": (lambda x, y: 2 * x + y, [(512, 1024)] * 2),
}}
MICROSECOND = {{
    **{{f"relu{{n}}": (torch.relu, [(n, 1024)]) for n in (1, 16, 64)}},
    **{{f"mm{{n}}": (torch.mm, [(n, n)] * 2) for n in (16, 48)}},
    "add": (torch.add, [(8, 64)] * 2),
    "sum": (torch.sum, [(4096,)]),
    "softmax": (lambda x: x.softmax(-1), [(8, 128)]),
    "layer_norm": (lambda x: F.layer_norm(x, [256]), [(16, 256)]),
    "gate": (lambda x, y: F.silu(x) * y, [(4, 256)] * 2),
}}
ORACLES = {kind}
SHAPES = {{name: shapes for name, (_, shapes) in ORACLES.items()}}
WRAP = repeated if ORACLES is MICROSECOND else slowed
KERNELS = {{name: WRAP(name, function) for name, (function, _) in ORACLES.items()}}
'''

JOBS = """
import mylib

for name, (oracle, shapes) in mylib.ORACLES.items():
    job = kernel(name=name, inputs=[Input(*shape) for shape in shapes])(oracle)
    job.impl("mine")(mylib.KERNELS[name])
"""


def source(kind, slowdowns):
    return LIBRARY.format(kind=kind, slowdowns=repr(slowdowns))


def names(kind):
    exec(source(kind, {}), scope := {})
    return list(scope["KERNELS"])


@contextlib.contextmanager
def machine(state):
    """`busy`: a neighbour that computes and streams memory, on whichever core it is given."""
    load = "import numpy as n\na = n.ones(1 << 22)\nwhile True: a *= 1.0; sum(range(100_000))"
    neighbour = subprocess.Popen([sys.executable, "-c", load]) if state == "busy" else None
    try:
        yield
    finally:
        if neighbour:
            neighbour.kill()
            neighbour.wait()
