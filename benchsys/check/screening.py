"""Judging a large call: every element is compared, and σ is simulated only where it is needed."""

from collections.abc import Collection
from dataclasses import replace

import torch

from benchsys.check.clean_run import largest
from benchsys.check.judge import Verdict, judge_elements, worst_of
from benchsys.check.pieces import Axis, Parts
from benchsys.check.precision import SIGMAS, Precision
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.reference import RUNS, Reference, clean_run, second_look, with_error_scale
from benchsys.check.screen import Screen
from benchsys.check.spread import spread
from benchsys.check.survey import Survey, expected_pieces
from benchsys.spec.inputs import Input
from benchsys.spec.result import Status

_RUNS_IN_ALL = 32


class Screening:
    def __init__(
        self, problem: Problem, probe: Probe, axis: Axis, survey: Survey, got: Tensors, tf32: bool
    ) -> None:
        self.problem, self.kind, self.axis = problem, probe.kind, axis
        self.survey, self.got, self.tf32 = survey, got, tf32
        self.parts = Parts(probe, axis)

    def run(self, briefly: bool) -> tuple[Verdict, list[str]]:
        """The verdict, and the results that only the σ of the whole probe can decide.

        `briefly` compares only the first and the last piece, if the rest would need the oracle.
        """
        axis, pieces = self.axis, self.axis.pieces()
        if briefly and self.got.keys() <= axis.results.keys():
            pieces = list(dict.fromkeys([pieces[0], pieces[-1]]))
        sizes = {name: largest(y.double()) for name, y in self.survey.extremes.expected.items()}
        screen = Screen(self.problem, self.kind, axis, sizes, self.survey.exact)
        for piece, expected in expected_pieces(self.problem, self.parts, self.survey, pieces):
            for name in expected.keys() & self.got.keys():
                got = axis.cut(self.got[name], axis.results.get(name), piece)
                screen.compare(name, got, expected[name], piece)
        verdict = self._of_suspects(screen) if axis.results.keys() & self.got.keys() else Verdict()
        errors = {k: v for k, v in verdict.errors.items() if k == "error_sigmas"}
        for metric, size in screen.errors():
            errors[metric] = max(size, errors.get(metric, 0.0))
        undecided = (
            [] if verdict.status is Status.WRONG else self._beyond_pieces(screen.unexplained)
        )
        return replace(verdict, errors=errors), undecided

    def _reference(self, part: Probe) -> Reference:
        return with_error_scale(self.problem, part, clean_run(self.problem, part), self.tf32)

    def _of_suspects(self, screen: Screen) -> Verdict:
        """The usual judgement, of the slices with the largest errors."""
        length, step = self.axis.length, self.axis.step
        suspects = screen.suspects(step)
        if not suspects and self.kind != "normal":  # on which `error_sigmas` is always measured
            return Verdict()
        filled = list(dict.fromkeys([*suspects, length - 1, *range(step)]))
        chosen = torch.tensor(filled[: max(step, len(suspects))])
        return worst_of(map(self._of_slices, chosen.tensor_split(len(chosen) // step)))

    def _of_slices(self, slices: torch.Tensor) -> Verdict:
        slices = slices.sort().values
        axis, part = self.axis, self.parts[slices]
        reference = self._reference(part)

        def place(name: str, where: tuple[int, ...]) -> tuple[int, ...]:
            dim = axis.results[name]
            width = self.got[name].shape[dim] // axis.length
            index = int(slices[where[dim] // width]) * width + where[dim] % width
            return (*where[:dim], index, *where[dim + 1 :])

        cut = axis.of_results({n: y for n, y in self.got.items() if n in axis.results}, slices)
        verdict = judge_elements(
            self.kind,
            reference,
            cut,
            lambda: second_look(self.problem, part, reference, self.tf32),
            place,
        )
        if verdict.status.failed and len(slices) < axis.length:
            counted = f"counted in the {len(slices):,} worst of {axis.length:,} slices"
            return replace(verdict, message=f"{verdict.message} ({counted})")
        return verdict

    def _beyond_pieces(self, errors: Tensors) -> list[str]:
        """The sums whose errors the noise of their pieces does not explain.

        The variances of independent pieces add up, so those of some are a lower bound. Most sound
        kernels are within that bound after a few pieces.
        """
        errors = {name: error for name, error in errors.items() if error.any()}
        pieces = self.axis.pieces()
        if (
            len(pieces) == 1
            or self.problem.tolerance
            or not all(e.isfinite().all() for e in errors.values())
        ):
            return list(errors)
        missing = {name: (error.double() / SIGMAS).square_() for name, error in errors.items()}
        # Chance may raise a piece's estimate several times over, but not above the sum of all.
        runs = [1.0] * max(1, _RUNS_IN_ALL // len(pieces))
        precision = Precision(self.problem.dtype, self.tf32)
        for piece in [pieces[-1], *pieces[:-1]]:  # some kinds put their largest values at the ends
            if not missing:
                break
            problem, part = _only_for(self.problem, missing), self.parts[piece]
            seed, backward = part.seed + piece.start, bool(problem.differentiated)
            found = spread(
                problem, replace(part, seed=seed, backward=backward), precision, runs[:RUNS]
            )
            if found.caveat:
                break
            for name in missing.keys() & found.sigma.keys():
                if (
                    missing[name].addcmul_(found.sigma[name], found.sigma[name], value=-1).max()
                    <= 0
                ):
                    del missing[name]
        return list(missing)


def _only_for(problem: Problem, results: Collection[str]) -> Problem:
    """The problem without the gradients that are not among these results."""
    kept = {position for name, position in problem.differentiated.items() if name in results}
    inputs = tuple(
        Input(
            *item.shape,
            **{k: v for k, v in vars(item).items() if k not in ("shape", "grad")},
            grad=i in kept,
        )
        for i, item in enumerate(problem.inputs)
    )
    return replace(problem, inputs=inputs)
