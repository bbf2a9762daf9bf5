"""The head differs from the base as the names of the implementations say."""

import os
import time

from gpu.device import DEVICE
from gpu.kernels import COMPARED

from benchsys import Input, kernel

REPEATS, OVERHEAD_SECONDS = (33, 300e-6) if "GPU_CHECK_BASE" in os.environ else (34, 600e-6)


def repeated(function):
    def call(*tensors):
        for _ in range(REPEATS - 1):
            function(*tensors)
        return function(*tensors)

    return call


for name, stock in COMPARED.items():
    job = stock.job(name, grad=True)
    job.impl("identical", device=DEVICE)(stock.call)
    job.impl("3_per_cent_more", device=DEVICE, backward=False)(repeated(stock.call))


@kernel(inputs=[Input(1024)])
def host_bound(x):
    return -x


@host_bound.impl("twice_the_overhead", device=DEVICE)
def after_a_wait(x):
    end = time.perf_counter() + OVERHEAD_SECONDS
    while time.perf_counter() < end:
        pass
    return -x
