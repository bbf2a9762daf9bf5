"""The probe and the reference of a job on golden files."""

import torch
from torch import Tensor

from benchsys.check.judge import distance
from benchsys.check.precision import SIGMAS
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.reference import Reference, with_error_scale
from benchsys.spec.golden import Golden, fit, read

KIND = "golden"
_NEIGHBOURS = 2


def read_probe(problem: Problem) -> Probe:
    assert isinstance(problem.job, Golden)
    arrays = problem.job.read_inputs(problem.values["case"], problem.inputs)
    read(problem.job.file(problem.values["case"], "out"))
    inputs = [
        torch.tensor(array).to(problem.dtype_of(item))
        for array, item in zip(arrays, problem.inputs, strict=True)
    ]
    return Probe(KIND, inputs, problem.seed, backward=False)


def read_reference(problem: Problem, probe: Probe, got: Tensors) -> Reference:
    """A raw file has no shape, so it takes that of the output."""
    assert isinstance(problem.job, Golden)
    path = problem.job.file(problem.values["case"], "out")
    array = read(path)
    if "output" in got and path.suffix != ".npy":
        array = fit(path, array, got["output"].shape)
    expected = torch.tensor(array)
    expected = expected.double() if expected.is_floating_point() else expected
    return with_error_scale(problem, probe, Reference({"output": expected}, (), {}, False, 0.0, 0))


def first_mismatch(reference: Reference, got: Tensor) -> str:
    got, expected = got.double().flatten(), reference.expected["output"].double().flatten()
    allowed = SIGMAS * reference.sigma.get("output", torch.zeros(())).flatten()
    first = int((distance(got, expected, "output", KIND) > allowed).byte().argmax())
    near = range(max(first - _NEIGHBOURS, 0), min(first + _NEIGHBOURS + 1, len(got)))

    def row(values: Tensor) -> str:
        return " ".join(f"[{values[i]:.7g}]" if i == first else f"{values[i]:.7g}" for i in near)

    return f"first at flat index {first}: got {row(got)}, expected {row(expected)}"
