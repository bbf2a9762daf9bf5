"""Comparing an implementation's results with a reference."""

import functools
from dataclasses import dataclass, replace

import torch

from benchsys.check.choices import CHOICE
from benchsys.check.comparison import Comparison, Standard
from benchsys.check.following import InvalidChoiceError, following
from benchsys.check.problem import Tensors, is_output
from benchsys.check.reference import clean_run, second_look, with_error_scale
from benchsys.check.verdict import Verdict, worst_of
from benchsys.spec.result import Status


@dataclass(frozen=True)
class Judge(Standard):
    def verdict(self, got: Tensors) -> Verdict:
        """`got` may lack the gradients."""
        expected = self.reference.expected
        shapes = {name: y.shape for name, y in expected.items()}
        if message := malformed(shapes, self.problem.result_dtypes(expected), got):
            return Verdict(Status.WRONG, message)
        return self.of_elements(got)

    def of_elements(self, got: Tensors) -> Verdict:
        """`got` holds any of the results, in their right shapes and dtypes."""
        problem, tf32 = self.problem, self.tf32
        try:
            probe = following(problem, self.probe, self.reference.expected, got)
        except InvalidChoiceError as error:
            return Verdict(Status.WRONG, str(error), invalid=error.name)
        if probe is None:
            return self._compared(got)
        reference = with_error_scale(problem, probe, clean_run(problem, probe), tf32)
        look = functools.partial(second_look, problem, probe, reference, tf32)
        shortfalls = {
            name: torch.zeros(y.shape, dtype=problem.dtype)
            for name, y in reference.expected.items()
            if name.startswith(CHOICE)
        }
        judge = replace(self, probe=probe, reference=reference, second_look=look, short_look=dict)
        return judge._compared(shortfalls | got)

    def _compared(self, got: Tensors) -> Verdict:
        look = functools.cache(self.second_look)
        verdict = worst_of(Comparison(self, name, y).verdict(look) for name, y in got.items())
        caveat = self.reference.caveat or (look().caveat if look.cache_info().currsize else "")
        return replace(verdict, caveats=(caveat,)) if caveat else verdict


def malformed(shapes: dict[str, torch.Size], dtypes: dict[str, torch.dtype], got: Tensors) -> str:
    wanted, given = (list(filter(is_output, side)) for side in (shapes, got))
    if wanted != given:
        ours, theirs = (", ".join(names) or "nothing" for names in (given, wanted))
        return f"it returned {ours}; the oracle, {theirs}"
    for name, tensor in got.items():
        if tensor.shape != shapes[name]:
            return f"{name}: the shape is {list(tensor.shape)}, not {list(shapes[name])}"
        if tensor.dtype != dtypes[name]:
            types = f"{tensor.dtype}, not {dtypes[name]}".replace("torch.", "")
            return f"{name}: the dtype is {types} (a job declares another with out_dtypes=)"
    return ""
