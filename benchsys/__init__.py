"""Check, time and track PyTorch kernels and models."""

from benchsys.spec.golden import golden
from benchsys.spec.inputs import Input
from benchsys.spec.job import Known
from benchsys.spec.kernel import Kernel, kernel
from benchsys.spec.model import Budget, Metric, Model, model
from benchsys.spec.weights import load_weights

__version__ = "0.1.0"
__all__ = [
    "Budget",
    "Input",
    "Kernel",
    "Known",
    "Metric",
    "Model",
    "golden",
    "kernel",
    "load_weights",
    "model",
]
