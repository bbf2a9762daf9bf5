"""Drawing a probe at a scale at which the dtype holds its true results."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch

from benchsys.check import probes
from benchsys.check.clean_run import largest
from benchsys.check.probes import Probe
from benchsys.check.problem import GRADIENT, Problem
from benchsys.check.reference import Reference, clean_run
from benchsys.errors import UsageError

_SCALES = [4.0**-step for step in range(9)]

Run = Callable[[Problem, Probe], Reference]


def is_promised(name: str) -> bool:
    """Whether the user has asked for this input, so that it is tried just as it is."""
    return name.partition(":")[0] in ("nonfinite", probes.GIVEN)


def normal_probe(problem: Problem, run: Run = clean_run) -> tuple[Probe, Reference]:
    state = torch.get_rng_state()
    for scale in _SCALES:
        probe = probes.draw(problem, "normal", scale)
        clean = run(problem, probe)
        if not torch.equal(state, torch.get_rng_state()):
            raise UsageError(
                "the oracle draws random numbers; for a random operator, take `observed` instead"
            )
        if not overflows(problem.result_dtypes(clean.expected), clean):
            break
    else:
        raise UsageError(f"the oracle's result overflows {problem.dtype}, however small its input")
    outputs = [y for name, y in clean.expected.items() if name not in problem.differentiated]
    if any(y.numel() and y.isnan().all() for y in outputs):
        raise UsageError(
            "the oracle returns only NaN; restrict its inputs, as in Input(..., positive=True)"
        )
    return probe, clean


def fitted_probes(
    problem: Problem, kind: str, normal: Reference, notes: list[str], run: Run = clean_run
) -> Iterator[tuple[Probe, Reference]]:
    """A probe of this kind, scaled down until the dtype holds its true results.

    If only its gradients do not fit, it is also tried at the larger scale without them.
    """
    limit = torch.finfo(problem.dtype).max / 2
    scalable = kind not in (*probes.REPEATING, "tiny") and not is_promised(kind)
    without_gradients = False

    def fits(clean: Reference, backward: bool) -> bool:
        ours, usual = (_of_one_pass(reference, backward) for reference in (clean, normal))
        broken = not is_promised(kind) and undefined(ours) and not undefined(usual)
        dtypes = problem.result_dtypes(clean.expected)
        # An intermediate that overflows on normal input too is a mask, such as -1e9.
        return not (broken or overflows(dtypes, ours) or usual.peak <= limit < ours.peak)

    for scale in _SCALES if scalable else [1.0]:
        probe = probes.draw(problem, kind, scale)
        try:
            clean = run(problem, probe)
        except Exception as error:  # a singular matrix, say: the oracle did take normal input
            notes.append(f"{kind} input not tried: the oracle raised {type(error).__name__}")
            return
        if not fits(clean, backward=False):
            continue
        if fits(clean, backward=True):
            yield probe, clean
            return
        if not without_gradients:
            probe, without_gradients = probes.draw(problem, f"{kind}:{probes.FORWARD}", scale), True
            yield probe, run(problem, probe)
    what = " with gradients" * without_gradients
    notes.append(f"{kind} input not tried{what}: its true result is undefined or overflows")


def _of_one_pass(clean: Reference, backward: bool) -> Reference:
    expected = {n: y for n, y in clean.expected.items() if n.startswith(GRADIENT) == backward}
    return replace(clean, expected=expected, peak=clean.backward_peak if backward else clean.peak)


def overflows(dtypes: dict[str, torch.dtype], clean: Reference) -> bool:
    return any(
        largest(y) > torch.finfo(dtypes[name]).max / 2
        for name, y in clean.expected.items()
        if dtypes[name].is_floating_point and dtypes[name].itemsize > 1
    )


def undefined(clean: Reference) -> bool:
    return not all(y.isfinite().all() for y in clean.expected.values())
