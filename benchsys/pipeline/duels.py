"""The steps of one point in a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchsys.cluster.active_nodes import ActiveNodes
from benchsys.cluster.scheduler import Done, Work
from benchsys.pipeline.model_results import result_of, tally_of
from benchsys.pipeline.pairing import Match
from benchsys.pipeline.points import evaluated, placed, work_for
from benchsys.pipeline.steps import Steps
from benchsys.pipeline.verdicts import Measured
from benchsys.spec.case import Case
from benchsys.spec.comparison import BASE, HEAD
from benchsys.spec.result import Result
from benchsys.spec.tally import Tally
from benchsys.stats.sequential import StoppingRule
from benchsys.worker.duels import Pair, duel_kernels, duel_models
from benchsys.worker.messages import Workspace


@dataclass(frozen=True)
class Duels:
    active: ActiveNodes
    base: Workspace | None
    """None if the base does not build."""
    head: Workspace
    shards: int | None = None

    def steps(self, matches: Sequence[tuple[Match, StoppingRule | None]]) -> Steps[list[Measured]]:
        """The matches belong to one point, and each has a case to run on the head."""
        pairs = tuple(
            Pair(match.base if isinstance(match.base, Case) else None, match.case, rule)
            for match, rule in matches
        )
        work = work_for(self.active, matches[0][0].hardware_class, pairs[0].head)
        work = replace(work, workspace=self.head, rival=self.base or self.head)
        found = yield from (self._models if pairs[0].head.kind == "model" else self._kernels)(
            work, pairs
        )
        return [
            replace(own, base=match.base)
            if isinstance(match.base, Result)
            else replace(own, rule=rule)
            for own, (match, rule) in zip(found, matches, strict=True)
        ]

    def _kernels(self, work: Work, pairs: tuple[Pair, ...]) -> Steps[list[Measured]]:
        done = yield [replace(work, function=duel_kernels, item=pairs)]
        return [
            Measured(base and placed(base, done), placed(head, done), ratios=ratios)
            for base, head, ratios in done[0].value
        ]

    def _models(self, work: Work, pairs: tuple[Pair, ...]) -> Steps[list[Measured]]:
        """Both sides split their data alike, so that their predictions line up."""
        alone = replace(work, rival=None)
        heads = yield from evaluated(self.active, alone, [p.head for p in pairs], self.shards)
        bases: list[Done] = []
        if cases := [pair.base for pair in pairs if pair.base]:
            alone = replace(alone, workspace=self.base)
            bases = yield from evaluated(self.active, alone, cases, len(heads))
        found = []
        for pair in pairs:
            head, after = _evaluation(pair.head, heads)
            base, before = _evaluation(pair.base, bases) if pair.base else (None, None)
            ratios, done = {}, heads
            if base and pair.rule and base.status.timed and head.status.timed:
                done = yield [
                    replace(work, function=duel_models, item=pair, cores=pair.head.threads)
                ]
                rounds, peaks = done[0].value
                base, head = (
                    _with_peak(rounds.into(result, side), peaks.get(side))
                    for side, result in ((BASE, base), (HEAD, head))
                )
                ratios = dict(rounds.ratios)
            tallies = (before, after) if before and after else None
            found.append(
                Measured(base and placed(base, done), placed(head, done), None, ratios, tallies)
            )
        return found


def _evaluation(case: Case, shards: Sequence[Done]) -> tuple[Result, Tally | None]:
    parts = [shard.value for shard in shards]
    result = result_of(case, parts, timed=True)
    return result, tally_of(parts, case.impl) if result.status.timed else None


def _with_peak(result: Result, peak: int | None) -> Result:
    more = {} if peak is None else {"batch_peak_memory_bytes": peak}
    return replace(result, metrics=result.metrics | more)
