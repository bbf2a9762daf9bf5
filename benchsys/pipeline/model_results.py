"""From a model's tallies to its results and verdicts."""

import math
from dataclasses import replace

from benchsys.spec.case import Case
from benchsys.spec.model import REFERENCE, Budget
from benchsys.spec.result import Result, Status
from benchsys.spec.tally import Tally, merged
from benchsys.stats.paired import accuracy_loss
from benchsys.worker.child import ChildError
from benchsys.worker.models import Evaluated

# Without a budget. bfloat16 moves the outputs of the built-in models by about 1 %.
IMPRECISE_DISTANCE, WRONG_DISTANCE = 0.05, 0.25
_UNSTEADY = 0.005  # atomic additions in any order stay far below this, and dropout far above


def result_of(case: Case, shards: list[Evaluated], timed: bool) -> Result:
    reference = _merged(shards, REFERENCE)
    if isinstance(reference, Tally) and not reference.samples:
        reference = ChildError(Status.ERROR, "the data set is empty, or drop_last leaves no batch")
    if isinstance(reference, ChildError) and case.impl != REFERENCE:
        skipped = reference.status is Status.SKIPPED
        message = reference.message if skipped else f"no reference to judge by: {reference.message}"
        return Result(case.unmarked(), Status.SKIPPED if skipped else Status.ERROR, message)
    tally = reference if case.impl == REFERENCE else _merged(shards, case.impl)
    if isinstance(tally, ChildError):
        return Result(case, tally.status, tally.message, log=tally.log)
    assert isinstance(reference, Tally)
    notes = (f"evaluated in {len(shards)} shards",) if len(shards) > 1 else ()
    result = Result(case, Status.PASS, metrics=_scores(case, tally), notes=notes)
    result = replace(result, ran=tally.ran, fallback=tally.fallback)
    if case.impl != REFERENCE:
        result = _judged(result, tally, steady=reference.unsteadiness < _UNSTEADY / 10)
    if timed and result.status.timed:
        result = replace(result, metrics=result.metrics | _times(tally))
    return result


def tally_of(shards: list[Evaluated], impl: str) -> Tally | None:
    found = _merged(shards, impl)
    return found if isinstance(found, Tally) else None


def _merged(shards: list[Evaluated], impl: str) -> Tally | ChildError:
    parts = [shard[impl] for shard in shards]
    failure = next((part for part in parts if isinstance(part, ChildError)), None)
    return failure or merged([part for part in parts if isinstance(part, Tally)])


def _scores(case: Case, tally: Tally) -> dict[str, float]:
    metrics: dict[str, float] = {"samples": tally.samples}
    own = tuple(name for name, _ in case.directions)
    for name, weight in tally.weights.items():
        mean = tally.sums[name] / max(weight, 1)
        if name.endswith("correct") and not name.endswith(own):
            before = name.removesuffix("correct")
            metrics[f"{before}accuracy"], metrics[name] = mean, tally.sums[name]
            metrics[f"{before}error_percent"] = 100 * (1 - mean)
        else:
            metrics[name] = mean
    return metrics if tally.epoch is None else metrics | {"epoch": tally.epoch}


def _times(tally: Tally) -> dict[str, float]:
    return {
        "elapsed_seconds": tally.seconds["elapsed"],
        "samples_per_second": tally.samples / tally.seconds["elapsed"],
        "latency_median_seconds": tally.latency(0.5),
        "latency_p95_seconds": tally.latency(0.95),
        "latency_p99_seconds": tally.latency(0.99),
        "data_wait_seconds": tally.seconds["data_wait"],
        "warmup_seconds": tally.warmup_seconds,
        "peak_memory_bytes": tally.peak_bytes,
    }


def _judged(result: Result, tally: Tally, steady: bool) -> Result:
    budget = tally.budget or Budget(distance=WRONG_DISTANCE)
    metrics, faults, doubts = dict(result.metrics), [], []
    if steady and tally.unsteadiness > _UNSTEADY:
        faults.append(
            f"two calls on one batch differ by {tally.unsteadiness:.1%}, while the reference's "
            "agree: is dropout left on?"
        )
    for name, agreement in tally.agreement.items():
        before, about = (f"{name}_", f"{name}: ") if len(tally.agreement) > 1 else ("", "")
        distance = math.sqrt(agreement["error"] / (agreement["size"] or 1.0))
        metrics[f"{before}distance"] = distance
        if total := int(agreement["predictions"]):
            flipped, lost, gained = (int(agreement[key]) for key in ("flipped", "lost", "gained"))
            loss = accuracy_loss(lost, gained, total)
            metrics |= {f"{before}flipped": flipped, f"{before}accuracy_p_value": loss.p_value}
            if loss.at_least > budget.accuracy:
                faults.append(
                    f"{about}it loses {100 * loss.observed:.2f} points of accuracy, over a budget "
                    f"of {100 * budget.accuracy:g}: {lost:,} of {total:,} predictions turned wrong "
                    f"and {gained:,} right (p = {loss.p_value:.1g})"
                )
            if budget.flipped is not None and flipped > budget.flipped * total:
                faults.append(
                    f"{about}{flipped:,} of {total:,} predictions flipped, over a budget of "
                    f"{budget.flipped:.2%}"
                )
        away = f"{about}its outputs are {distance:.1%} away from the reference's"
        if budget.distance is not None and distance > budget.distance:
            faults.append(f"{away}, over a budget of {budget.distance:.1%}")
        elif tally.budget is None and distance > IMPRECISE_DISTANCE:
            doubts.append(f"{away}, though accuracy holds; a budget= on the job accepts that")
    status = Status.WRONG if faults else Status.IMPRECISE if doubts else Status.PASS
    return replace(result, status=status, message="; ".join(faults or doubts), metrics=metrics)
