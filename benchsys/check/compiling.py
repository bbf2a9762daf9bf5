"""Calls for which `torch.compile` is not to compile again: each takes seconds, up to a limit."""

import sys
from collections.abc import Callable

import torch

from benchsys.check.guards import BrokenRuleError
from benchsys.check.problem import Tensors


def without_compiling(call: Callable[[], Tensors]) -> Tensors | None:
    """None if the implementation has no compiled code for this call.

    It then runs eagerly, for the guards. Its results say nothing, since eager code rounds more.
    """
    if "torch._dynamo" not in sys.modules:
        return call()
    try:
        with torch.compiler.set_stance("fail_on_recompile"):
            return call()
    except BrokenRuleError:
        raise
    except Exception:  # if it is the implementation's own, the next call raises it again
        with torch.compiler.set_stance("eager_on_recompile"):
            call()
    return None
