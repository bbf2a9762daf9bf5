"""Importing the OpInfo database, which is part of torch's own tests."""

import contextlib
import functools
import importlib
import random
from collections.abc import Iterator
from typing import Any, TypeAlias
from unittest import mock

import numpy as np
import torch

from benchsys.errors import UsageError

OpInfo: TypeAlias = Any
_MODULE = "torch.testing._internal.common_methods_invocations"


@functools.cache
def database() -> dict[str, OpInfo]:
    """By name, with a variant's after a dot."""
    try:
        # The import would forbid setting any flag of torch.backends from then on.
        with mock.patch.object(torch.backends, "disable_global_flags"), seeded(0):
            module = importlib.import_module(_MODULE)
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package == "torch":
            raise UsageError(f"this build of torch has no OpInfo database: {error}") from None
        raise UsageError(
            f"torch's OpInfo database needs the package {package}, which is not installed: "
            f"run `pip install {package}`"
        ) from None
    return {info.full_name: info for info in module.op_db}


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Samples draw from all three global generators, which are left as they were."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
