"""Judging a large call: every element is compared, and σ is simulated only where it is needed."""

import functools
import math
from collections.abc import Collection
from dataclasses import replace

import torch
from torch import Tensor

from benchsys.check.clean_run import largest
from benchsys.check.judge import Judge
from benchsys.check.pieces import Axis, Parts
from benchsys.check.power import Sensitivity
from benchsys.check.precision import SIGMAS, Precision, roundoff
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem, Tensors
from benchsys.check.reference import RUNS, Reference, clean_run, second_look, with_error_scale
from benchsys.check.screen import Screen
from benchsys.check.spread import Spread, spread
from benchsys.check.structure import WHOLE_GAIN, Lean, Leans, least_gain
from benchsys.check.survey import Survey, expected_pieces
from benchsys.check.verdict import Verdict, worst_of
from benchsys.spec.result import Status

_RUNS_IN_ALL = 32


class Screening:
    def __init__(
        self, problem: Problem, probe: Probe, axis: Axis, survey: Survey, got: Tensors, tf32: bool
    ) -> None:
        self.problem, self.kind, self.axis = problem, probe.kind, axis
        self.survey, self.got, self.tf32 = survey, got, tf32
        self.parts = Parts(probe, axis)
        self._noise: dict[str, float] = {}
        """σ as a share of the true values, for the results that had some of it simulated."""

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
        if verdict.status is Status.WRONG:
            return replace(verdict, errors=errors), []
        undecided = self._beyond_pieces(screen)
        return self._together(replace(verdict, errors=errors), screen), undecided

    def _together(self, verdict: Verdict, screen: Screen) -> Verdict:
        """The gain of all elements, against the noise of those whose σ was simulated.

        If none needed that, the errors are those of the last rounding, and normal input's will do.
        """
        leans, sensitivity = {}, {}
        for name, noise in (self.survey.noise | self._noise).items():
            if name not in self.got:
                continue
            least, gain = (
                least_gain(self.problem, self.got[name].dtype, self.tf32),
                screen.gain(name),
            )
            sensitivity[name] = Sensitivity(noise, least, gain)
            if least and 0 < noise < math.inf and verdict.status is Status.PASS:
                lean = Lean(torch.tensor(gain / noise), torch.tensor(noise))
                leans[name] = Leans({WHOLE_GAIN: lean}, least)
        return replace(verdict, leans=leans, sensitivity=sensitivity)

    def _note_noise(self, name: str, size: Tensor, sigma: Tensor) -> None:
        """Weighted as `Screen.gain` weights the errors."""
        size, sigma = size.double().nan_to_num(0, 0, 0), sigma.nan_to_num(0, 0, 0)
        square = size.square().sum().item()
        self._noise[name] = (size * sigma).sum().item() / square if square else math.inf

    def _of_piece(self, piece: range, screen: Screen, names: Collection[str]) -> Spread:
        """The σ of one piece's share of these sums."""
        pieces = len(self.axis.pieces())
        # Chance may raise a piece's estimate several times over, but not above the sum of all.
        runs = [1.0] * min(RUNS, max(1, _RUNS_IN_ALL // pieces))
        problem, part = _only_for(self.problem, names), self.parts[piece]
        part = replace(part, seed=part.seed + piece.start, backward=bool(problem.differentiated))
        found = spread(problem, part, Precision(self.problem.dtype, self.tf32), runs)
        for name in found.sigma.keys() & names - self._noise.keys():
            size, dtype = screen.sizes[name], self.got[name].dtype
            last = roundoff(dtype) if dtype.is_floating_point else 0.0
            self._note_noise(name, size, (found.sigma[name] * pieces**0.5).maximum(size * last))
        return found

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
        look = functools.partial(second_look, self.problem, part, reference, self.tf32)
        verdict = Judge(self.problem, part, reference, look, self.tf32, place).of_elements(cut)
        for name, seen in verdict.sensitivity.items():
            self._noise[name] = seen.noise
            if 0 < seen.noise < math.inf and name in reference.sigma:
                self._note_noise(name, reference.expected[name].abs(), reference.sigma[name])
                self._noise[name] = max(self._noise[name], seen.noise)
        if verdict.status.failed and len(slices) < axis.length:
            counted = f"counted in the {len(slices):,} worst of {axis.length:,} slices"
            return replace(verdict, message=f"{verdict.message} ({counted})")
        return verdict

    def _beyond_pieces(self, screen: Screen) -> list[str]:
        """The sums whose errors the noise of their pieces does not explain.

        The variances of independent pieces add up, so those of some are a lower bound. Most sound
        kernels are within that bound after a few pieces.
        """
        errors = {name: error for name, error in screen.unexplained.items() if error.any()}
        pieces = self.axis.pieces()
        if (
            len(pieces) == 1
            or self.problem.tolerance
            or not all(e.isfinite().all() for e in errors.values())
        ):
            return list(errors)
        missing = {name: (error.double() / SIGMAS).square_() for name, error in errors.items()}
        for piece in [pieces[-1], *pieces[:-1]]:  # some kinds put their largest values at the ends
            if not missing:
                break
            found = self._of_piece(piece, screen, missing)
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
    inputs = tuple(item.with_grad(i in kept) for i, item in enumerate(problem.inputs))
    return replace(problem, inputs=inputs)
