"""Check, time and track PyTorch kernels and models."""

from benchsys.spec.golden import golden
from benchsys.spec.inputs import Input
from benchsys.spec.job import Known
from benchsys.spec.kernel import Kernel, kernel

__version__ = "0.1.0"
__all__ = ["Input", "Kernel", "Known", "golden", "kernel"]
