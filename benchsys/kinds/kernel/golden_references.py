"""The probe and the reference of a job on golden files."""

from dataclasses import replace

import torch
from torch import Tensor

from benchsys.check.comparison import distance
from benchsys.check.plan import ProbePlan
from benchsys.check.precision import SIGMAS
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.reference import Reference, SecondLook, with_error_scale
from benchsys.check.references import Cache, References
from benchsys.check.verdict import Verdict
from benchsys.kinds.kernel.golden import Golden, fit, read
from benchsys.spec.result import Status

KIND = "golden"
_NEIGHBOURS = 2


class GoldenReferences(References):
    """Files in place of an oracle."""

    def __init__(self, problem: Problem, cache: Cache, job: Golden) -> None:
        super().__init__(problem, cache)
        self._job, self._number = job, problem.values["case"]

    def _make_plan(self) -> ProbePlan:
        self.probe(KIND)  # a missing or short file is no implementation's fault
        read(self._job.file(self._number, "out"))
        return ProbePlan(kinds=[KIND], broadcasts=False)

    def probe(self, kind: str) -> Probe:
        problem = self.problem
        arrays = self._job.read_inputs(self._number, problem.inputs)
        inputs = [
            torch.tensor(array).to(problem.dtype_of(item))
            for array, item in zip(arrays, problem.inputs, strict=True)
        ]
        return Probe(KIND, inputs, problem.seed, backward=False)

    def reference(self, probe: Probe, got: Tensors, tf32: bool) -> Reference:
        """A raw file has no shape, so it takes that of the output."""
        array = read(path := self._job.file(self._number, "out"))
        if "output" in got and path.suffix != ".npy":
            array = fit(path, array, got["output"].shape)
        expected = torch.tensor(array)
        expected = expected.double() if expected.is_floating_point() else expected
        clean = Reference({"output": expected}, (), {}, False, 0.0, 0)
        return with_error_scale(self.problem, probe, clean)

    def second_look(self, probe: Probe, got: Tensors, tf32: bool) -> SecondLook:
        return SecondLook({}, self.reference(probe, got, tf32).sigma, {})

    def judge(
        self, probe: Probe, got: Tensors, tf32: bool, briefly: bool = False, failed: bool = False
    ) -> Verdict:
        verdict = super().judge(probe, got, tf32)
        if verdict.status is Status.PASS or not verdict.errors:
            return verdict
        around = _first_mismatch(self.reference(probe, got, tf32), got["output"])
        return replace(verdict, message=f"{verdict.message}; {around}")


def _first_mismatch(reference: Reference, got: Tensor) -> str:
    got, expected = got.double().flatten(), reference.expected["output"].double().flatten()
    allowed = SIGMAS * reference.sigma.get("output", torch.zeros(())).flatten()
    first = int((distance(got, expected, "output") > allowed).byte().argmax())
    near = range(max(first - _NEIGHBOURS, 0), min(first + _NEIGHBOURS + 1, len(got)))

    def row(values: Tensor) -> str:
        return " ".join(f"[{values[i]:.7g}]" if i == first else f"{values[i]:.7g}" for i in near)

    return f"first at flat index {first}: got {row(got)}, expected {row(expected)}"
