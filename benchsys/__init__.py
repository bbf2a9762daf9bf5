"""Check, time and track PyTorch kernels and models.

PYTEST_DONT_REWRITE: pytest would otherwise warn whenever benchsys is imported before its plug-in.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from benchsys.errors import BenchsysError
from benchsys.version import __version__ as __version__

if TYPE_CHECKING:
    from benchsys.formats.frames import history
    from benchsys.kinds.command.job import Command, command
    from benchsys.kinds.command.metrics import Reported
    from benchsys.kinds.generation.job import Generation, generation
    from benchsys.kinds.kernel.golden import golden
    from benchsys.kinds.kernel.job import Kernel, kernel
    from benchsys.kinds.kernel.module_job import Module, module
    from benchsys.kinds.model.job import Budget, Metric, Model, model
    from benchsys.kinds.model.weights import load_weights
    from benchsys.kinds.plain.job import Benchmark, benchmark
    from benchsys.kinds.training.job import Training, training
    from benchsys.kinds.training.trainer import Trainer
    from benchsys.library.timing import timeit
    from benchsys.library.verification import Verification, WeakCheckWarning
    from benchsys.library.verifying import assert_correct, verify
    from benchsys.spec.formats import Format
    from benchsys.spec.inputs import Input
    from benchsys.spec.job import Known
    from benchsys.stats.changes import Change, detect_changes
    from benchsys.suites.definition_jobs import flashinfer, sol_execbench
    from benchsys.suites.kernelbench import kernelbench
    from benchsys.suites.opinfo import opinfo

__all__ = [
    "Benchmark",
    "BenchsysError",
    "Budget",
    "Change",
    "Command",
    "Format",
    "Generation",
    "Input",
    "Kernel",
    "Known",
    "Metric",
    "Model",
    "Module",
    "Reported",
    "Trainer",
    "Training",
    "Verification",
    "WeakCheckWarning",
    "assert_correct",
    "benchmark",
    "command",
    "detect_changes",
    "flashinfer",
    "generation",
    "golden",
    "history",
    "kernel",
    "kernelbench",
    "load_weights",
    "model",
    "module",
    "opinfo",
    "sol_execbench",
    "timeit",
    "training",
    "verify",
]

# Imported on first use: workers lack what some need, and every pytest run imports this file.
_LAZY = {
    "Benchmark": "benchsys.kinds.plain.job",
    "Budget": "benchsys.kinds.model.job",
    "Change": "benchsys.stats.changes",
    "Command": "benchsys.kinds.command.job",
    "Format": "benchsys.spec.formats",
    "Generation": "benchsys.kinds.generation.job",
    "Input": "benchsys.spec.inputs",
    "Kernel": "benchsys.kinds.kernel.job",
    "Known": "benchsys.spec.job",
    "Metric": "benchsys.kinds.model.job",
    "Model": "benchsys.kinds.model.job",
    "Module": "benchsys.kinds.kernel.module_job",
    "Reported": "benchsys.kinds.command.metrics",
    "Trainer": "benchsys.kinds.training.trainer",
    "Training": "benchsys.kinds.training.job",
    "benchmark": "benchsys.kinds.plain.job",
    "command": "benchsys.kinds.command.job",
    "Verification": "benchsys.library.verification",
    "WeakCheckWarning": "benchsys.library.verification",
    "assert_correct": "benchsys.library.verifying",
    "detect_changes": "benchsys.stats.changes",
    "flashinfer": "benchsys.suites.definition_jobs",
    "generation": "benchsys.kinds.generation.job",
    "golden": "benchsys.kinds.kernel.golden",
    "history": "benchsys.formats.frames",
    "kernel": "benchsys.kinds.kernel.job",
    "kernelbench": "benchsys.suites.kernelbench",
    "load_weights": "benchsys.kinds.model.weights",
    "model": "benchsys.kinds.model.job",
    "module": "benchsys.kinds.kernel.module_job",
    "opinfo": "benchsys.suites.opinfo",
    "sol_execbench": "benchsys.suites.definition_jobs",
    "timeit": "benchsys.library.timing",
    "training": "benchsys.kinds.training.job",
    "verify": "benchsys.library.verifying",
}


if not TYPE_CHECKING:  # hidden, so that a type checker still refuses a misspelt name

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
