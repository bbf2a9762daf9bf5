"""The calls that a script repeats, with their inputs and what is expected of them."""

import contextlib
import math
from typing import Any

import torch
from torch import Tensor

from benchsys.check.checker import Checker
from benchsys.check.comparison import promises_nan
from benchsys.check.guards import gap_byte
from benchsys.check.layouts import DESCRIPTIONS, layout_for
from benchsys.check.precision import SIGMAS
from benchsys.check.probes import BROADCAST, Probe
from benchsys.check.problem import GRADIENT, Tensors, is_output
from benchsys.check.session import Session, repeats
from benchsys.check.steps import REPEATED, Step
from benchsys.check.structure import strongest
from benchsys.spec.result import Result, Status

Data = dict[str, Any]


def calls_of(checker: Checker, failure: Result) -> list[Data]:
    """The step that failed, after the first if it may depend on an earlier call."""
    session, failed = checker.session(), [Step(*failure.step)] if failure.step else []
    chosen = list(dict.fromkeys([checker.steps()[0], *failed]))
    if REPEATED in chosen:
        first = _call(checker, session, REPEATED, checker.references.probe("normal"), {})
        return [first, *[first | {"seed": None}] * (repeats(first["inputs"]) - 1)]
    calls: list[Data] = []
    for step in chosen:
        probe = checker.references.probe(step.kind)
        probe = session.broadcast(probe) if step.how == BROADCAST else probe
        got: Tensors = {}
        if failure.status not in (Status.CRASH, Status.TIMEOUT):
            with contextlib.suppress(Exception):  # the script will show that
                got = session.call(step, probe, guarded=not calls, other=checker.between(step))
        calls.append(call := _call(checker, session, step, probe, got))
        if step == chosen[-1] and (got or not checker.references.problem.observes):
            unwanted = checker.references.problem.differentiated.keys() - session.trained(
                step, probe
            )
            expected = _expected(checker, probe, got)
            call["expected"] = {n: data for n, data in expected.items() if n not in unwanted}
    # The first call has bands around its own buffers, and the next is the same without them.
    return [calls[0] | {"guarded": True}, *calls]


def _call(checker: Checker, session: Session, step: Step, probe: Probe, got: Tensors) -> Data:
    references, problem = checker.references, checker.references.problem
    results = got if problem.observes else references.reference(probe, got, False).expected
    forward = [name for name in results if not name.startswith(GRADIENT)]
    trained = session.trained(step, probe) if step != REPEATED and probe.cotangents else {}
    written, between = probe.state.written, checker.between(step)
    allowed, aliases = checker.candidate.in_place, probe.state.aliases

    def placed(x: Tensor, how: str, position: int) -> tuple[Any, ...]:
        return x.clone(), *layout_for(x, how, position), gap_byte(how)

    cotangents = {name: g for name, g in probe.cotangents.items() if name in forward}
    return {
        "how": step.how,
        "seed": probe.seed,
        "guarded": False,
        "inputs": [x.clone() for x in probe.inputs],
        "layouts": [placed(x, step.how, i)[1:] for i, x in enumerate(probe.inputs)],
        "between": [x.clone() for x in between.inputs] if between else [],
        "differentiated": list(trained.values()),
        "outputs": len([*filter(is_output, forward)]),
        "written": list(written.values()),
        "aliases": None if aliases is None else [written[name] for name in aliases.values()],
        "may_change": [
            position
            for position, name in enumerate(problem.names)
            if allowed is True or name in (allowed or ()) or position in written.values()
        ],
        "cotangents": {
            forward.index(name): placed(g, session.gradient_layout(step), position)
            for position, (name, g) in enumerate(cotangents.items(), len(probe.inputs))
        },
        "laid_out": step.how in DESCRIPTIONS,
        "expected": {},
    }


def _expected(checker: Checker, probe: Probe, got: Tensors) -> dict[str, Data]:
    """For each result: its value, the error allowed in each element, and its dtype.

    Where the elements alone would pass, it has the weights of the errors' mean and their limit,
    or the choices that were found invalid.
    """
    references, tf32 = checker.references, checker.candidate.tf32
    reference, look = (
        references.reference(probe, got, tf32),
        references.second_look(probe, got, tf32),
    )
    dtypes = references.problem.result_dtypes(reference.expected)
    verdict = references.judge(probe, got, tf32) if got else None
    expected = {}
    for name, y in reference.expected.items():
        y = (y if name in look.sigma else y.to(dtypes[name])).double().clone()
        sigma = look.sigma.get(name, torch.zeros_like(y))
        allowed = (SIGMAS * sigma).clamp_max_(0.5 if reference.integral else math.inf)
        for excused in (look.ties, look.out_of_range):
            if name in excused:
                allowed.masked_fill_(excused[name], math.inf)
        if not promises_nan(references.problem, probe.kind):
            allowed.masked_fill_(y.isnan(), math.inf)
        expected[name] = {"expected": y, "allowed": allowed, "dtype": dtypes[name]}
        if verdict and name in verdict.leans:
            expected[name]["lean"] = strongest(verdict.leans[name], got[name].double(), y, sigma)
        if verdict and name == verdict.invalid:
            expected[name]["rejected"] = got[name].clone()
    return expected
