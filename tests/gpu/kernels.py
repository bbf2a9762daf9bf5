"""The stock kernels that are compared and timed."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import torch
import torch.nn.functional as F

from benchsys import Input, kernel
from gpu.device import REHEARSAL


class Stock(NamedTuple):
    function: Callable
    shapes: list[tuple[int, ...]]
    dtype: str = "float32"
    graph: bool = False

    @property
    def sizes(self):
        """The stand-in computes on the CPU, so it gets small ones."""
        return [[min(n, 8) if REHEARSAL else n for n in shape] for shape in self.shapes]

    def call(self, *tensors):
        """The stand-in is given more work, or the host's noise would prolong every comparison."""
        if REHEARSAL:
            import_module("stand_in_runtime").work(300e-6)
        return self.function(*tensors)

    def job(self, name, grad=False):
        inputs = [Input(*size, grad=grad) for size in self.sizes]
        declare = kernel(name=name, inputs=inputs, dtypes=[self.dtype], cuda_graph=self.graph)
        return declare(self.function)


def chain(x):
    for _ in range(40):
        x = -x
    return x


def softmax(x):
    return x.softmax(-1)


def layer_norm(x):
    return F.layer_norm(x, x.shape[-1:])


COMPARED = {
    "softmax": Stock(softmax, [(512, 1000)]),
    "matmul_single": Stock(torch.mm, [(512, 512)] * 2),
    "matmul_half": Stock(torch.mm, [(512, 512)] * 2, "float16"),
    "convolution": Stock(F.conv2d, [(2, 32, 28, 28), (32, 32, 3, 3)]),
    "relu": Stock(torch.relu, [(1024, 1024)]),
    "gelu": Stock(F.gelu, [(512, 1024)], "bfloat16"),
    "layer_norm": Stock(layer_norm, [(512, 1024)]),
    "column_sums": Stock(lambda x: x.sum(0), [(1024, 512)]),
    "pooling": Stock(lambda x: F.avg_pool2d(x, 2), [(8, 32, 32, 32)]),
    "small_add": Stock(torch.add, [(1024,)] * 2),
}
"""No name is part of another's label, so that `-k` can choose them."""

TIMED = {
    "matmul_1024": Stock(torch.mm, [(1024, 1024)] * 2),
    "chain_as_graph": Stock(chain, [(1024,)], graph=True),
    "chain": Stock(chain, [(1024,)]),
    "relu_4_kB": Stock(torch.relu, [(1024,)]),
    "relu_16_MB": Stock(torch.relu, [(4096, 1024)]),
    "relu_64_MB": Stock(torch.relu, [(16384, 1024)]),
    "softmax": Stock(softmax, [(4096, 1000)]),
    "convolution": Stock(F.conv2d, [(4, 64, 56, 56), (64, 64, 3, 3)], "float16"),
    "matmul_2048": Stock(torch.mm, [(2048, 2048)] * 2),
    "matmul_2048_half": Stock(torch.mm, [(2048, 2048)] * 2, "float16"),
}
if REHEARSAL:
    COMPARED, TIMED = dict([*COMPARED.items()][:1]), dict([*TIMED.items()][:2])
