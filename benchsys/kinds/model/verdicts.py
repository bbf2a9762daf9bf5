"""From a model's tallies to its results, and to the verdicts on two revisions."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchsys.kinds.model.job import REFERENCE, Budget
from benchsys.kinds.model.metrics import SCORES, peak_spec
from benchsys.kinds.model.tally import Shards, Tally, merged
from benchsys.spec.case import Case
from benchsys.spec.comparison import Row, Verdict
from benchsys.spec.metrics import Aggregation, Direction
from benchsys.spec.result import Failure, Result, Status
from benchsys.stats.paired import ALPHA, accuracy_loss

# Without a budget. bfloat16 moves the outputs of the built-in models by about 1 %.
IMPRECISE_DISTANCE, WRONG_DISTANCE = 0.05, 0.25
_UNSTEADY = 0.005  # atomic additions in any order stay far below this, and dropout far above
_LOSS_BESIDE_METRICS = 0.10  # a confident model's loss moves by several per cent with rounding


def result_of(case: Case, shards: Shards, timed: bool) -> Result:
    reference = merged(shards, REFERENCE)
    if isinstance(reference, Tally) and not reference.samples:
        reference = Failure(Status.ERROR, "the data set is empty, or drop_last leaves no batch")
    if isinstance(reference, Failure):
        if case.impl == REFERENCE:
            return reference.of(case)
        if reference.status is Status.TIMEOUT:  # the reference's own result says that
            reference = replace(reference, status=Status.ERROR)
        return reference.of_reference(case)
    if isinstance(tally := merged(shards, case.impl), Failure):
        return tally.of(case)
    metrics = {"samples": tally.samples, **{name: tally.value(name) for name in tally.specs}}
    specs = tally.specs | {"peak_memory_bytes": peak_spec(case)}
    for before in sorted(tally.classified):
        metrics[f"{before}error_percent"] = 100 * (1 - metrics[f"{before}accuracy"])
        specs[f"{before}error_percent"] = SCORES["error_percent"]
    if tally.epoch is not None:
        metrics["epoch"] = tally.epoch
    notes = (*reference.notes, *[f"evaluated in {len(shards)} shards"] * (len(shards) > 1))
    result = Result(
        case, Status.PASS, "", metrics, specs, ran=tally.ran, fallback=tally.fallback, notes=notes
    )
    if case.impl != REFERENCE:
        result = _judged(result, tally, steady=reference.unsteadiness < _UNSTEADY / 10)
    if timed and result.status.timed:
        result = replace(result, metrics=result.metrics | _times(tally))
    return result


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
    metrics, specs, faults, doubts = dict(result.metrics), dict(result.specs), [], []
    if steady and tally.unsteadiness > _UNSTEADY:
        faults.append(
            f"two calls on one batch differ by {tally.unsteadiness:.1%}, while the reference's "
            "agree: is dropout left on?"
        )
    for name, agreement in tally.agreement.items():
        before, about = (f"{name}_", f"{name}: ") if len(tally.agreement) > 1 else ("", "")
        distance = math.sqrt(agreement["error"] / (agreement["size"] or 1.0))
        scores = {"distance": distance}
        if total := int(agreement["predictions"]):
            flipped, lost, gained = (int(agreement[key]) for key in ("flipped", "lost", "gained"))
            loss = accuracy_loss(lost, gained, total)
            scores |= {"flipped": flipped, "accuracy_p_value": loss.p_value}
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
        for score, value in scores.items():
            metrics[before + score], specs[before + score] = value, SCORES[score]
        away = f"{about}its outputs are {distance:.1%} away from the reference's"
        if budget.distance is not None and distance > budget.distance:
            faults.append(f"{away}, over a budget of {budget.distance:.1%}")
        elif tally.budget is None and distance > IMPRECISE_DISTANCE:
            doubts.append(f"{away}, though accuracy holds; a budget= on the job accepts that")
    status = Status.WRONG if faults else Status.IMPRECISE if doubts else Status.PASS
    message = "; ".join(faults or doubts)
    return replace(result, status=status, message=message, metrics=metrics, specs=specs)


def changed_scores(
    results: tuple[Result, Result], shards: tuple[Shards, Shards], threshold: float
) -> Iterator[Row]:
    """Both sides have split their data alike, so their predictions line up."""
    base, head = results
    before, after = (merged(own, head.case.impl) for own in shards)
    assert isinstance(before, Tally) and isinstance(after, Tally)

    def row(verdict: Verdict, metric: str, message: str) -> Row:
        ratio = head.metrics[metric] / base.metrics[metric] if base.metrics[metric] > 0 else None
        excuse = head.case.known if verdict is Verdict.BROKEN else ""
        return Row(base, head, verdict, metric, ratio, message=message, excuse=excuse)

    if before.samples != after.samples:
        message = f"the data differs: {before.samples:,} samples, then {after.samples:,}"
        yield row(Verdict.INCONCLUSIVE, "samples", message)
        return
    for metric in sorted(before.hits.keys() & after.hits.keys()):
        if len(before.hits[metric]) == len(after.hits[metric]):
            bits = (np.frombuffer(tally.hits[metric], np.uint8) for tally in (before, after))
            old, new = map(np.unpackbits, bits)
            lost, gained = int((old > new).sum()), int((new > old).sum())
            p_value = accuracy_loss(max(lost, gained), min(lost, gained), len(old)).p_value
            if p_value < ALPHA:
                message = (
                    f"{lost:,} predictions turned wrong and {gained:,} right (p = {p_value:.1g})"
                )
                yield row(Verdict.BROKEN if lost > gained else Verdict.FIXED, metric, message)
    for metric in sorted(before.specs.keys() & after.specs.keys() - after.hits.keys()):
        spec = after.specs[metric]
        if spec.direction is Direction.NONE or spec.aggregation is not Aggregation.MEAN:
            continue
        secondary = metric in after.losses and after.specs.keys() > after.losses
        share = max(threshold, _LOSS_BESIDE_METRICS) if secondary else threshold
        step = head.metrics[metric] - base.metrics[metric]
        if abs(step) > max(share * abs(base.metrics[metric]), 1e-6):
            worse = (step > 0) == (spec.direction is Direction.LOWER)
            found = row(Verdict.BROKEN if worse else Verdict.FIXED, metric, "on the same samples")
            yield replace(found, threshold=share)
