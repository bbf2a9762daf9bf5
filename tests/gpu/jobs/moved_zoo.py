"""The zoo's jobs, with their kernels on the card."""

from dataclasses import replace
from importlib import import_module
from pkgutil import iter_modules

import torch
import zoo
from gpu.device import DEVICE

from benchsys import Kernel

# These compute in numpy or oneDNN, or into a tensor on the host.
HOST_ONLY = ("right_sequential", "right_onednn", "wrong_reuses_output")


def moved(impl):
    def function(*tensors):
        with torch.device(DEVICE):
            return impl.function(*tensors)

    return replace(impl, function=function, device=DEVICE)


for file in iter_modules(zoo.__path__):
    for job in vars(import_module(f"zoo.{file.name}")).values():
        if isinstance(job, Kernel):
            job.impls = {n: moved(impl) for n, impl in job.impls.items() if n not in HOST_ONLY}
            globals()[f"{file.name}_{job.name}"] = job
