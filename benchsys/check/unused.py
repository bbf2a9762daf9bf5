"""The probe with NaN or infinity in all the elements that the results do not depend on."""

import contextlib
from dataclasses import replace

from benchsys.check import nonfinite, probes
from benchsys.check.oracle import evaluate
from benchsys.check.probes import Probe
from benchsys.check.problem import Problem
from benchsys.check.promotion import Float64
from benchsys.check.reference import Reference, clean_run, with_error_scale
from benchsys.check.state import same_values


def unused_nonfinite(
    problem: Problem, probe: Probe, normal: Reference
) -> tuple[Probe, Reference] | None:
    """Normal input, with such values wherever the oracle takes no notice of them.

    The rest of a cache's last page is an example. A kernel must not multiply it by zero.
    """
    derived = nonfinite.with_gradients(problem)
    try:
        asked = Probe("normal", probe.inputs, probe.seed, steps=probe.steps)
        gradients = evaluate(derived, asked, Float64()).results
    except Exception:  # it cannot be differentiated, and the blocks have to do
        return None
    found = replace(probe, kind="nonfinite", variant=probes.UNUSED, backward=False, cotangents={})
    start = found
    for name, position in derived.differentiated.items():
        unused, values = gradients[name] == 0, nonfinite.allowed(problem, position)
        if position in probe.state.written.values() or not (values and unused.any()):
            continue
        inputs = list(found.inputs)
        inputs[position] = inputs[position].masked_fill(unused, values[0])
        tried = replace(found, inputs=inputs)
        with contextlib.suppress(Exception):  # then the oracle does take notice
            results = evaluate(problem, tried, Float64()).results
            if all(same_values(y, normal.expected[n]) for n, y in results.items()):
                found = tried
    if found is start:
        return None
    return found, with_error_scale(problem, found, clean_run(problem, found))
