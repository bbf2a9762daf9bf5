"""Finding the commit behind a change, by paired comparisons along the first parents."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from benchsys.errors import UsageError, raise_if_machine_fault
from benchsys.pipeline.options import Options
from benchsys.revisions.git import DEEPEN
from benchsys.spec.comparison import Comparison, Verdict
from benchsys.spec.culprit import Bracket, Finding, Suspect
from benchsys.spec.result import Commit
from benchsys.tracking.remeasuring import Remeasurer
from benchsys.tracking.suspects import Answer, answers, questions, takes_timing

_WORDS = {Answer.PRESENT: "bad", Answer.ABSENT: "good"}
_POOLED = 50  # cases at each step: their mean is then seven times as precise as one of them


@dataclass(frozen=True)
class Bisector:
    remeasurer: Remeasurer
    options: Options

    def between(self, bracket: Bracket) -> list[Commit]:
        repository, good, bad = self.remeasurer.repository, bracket.good.sha, bracket.bad.sha
        if not repository.contains(bad, good):
            hint = f" in this shallow clone; {DEEPEN}" if repository.shallow else ""
            raise UsageError(f"{good[:10]} is no ancestor of {bad[:10]}{hint}")
        return repository.log("--first-parent", f"{good}..{bad}")[:-1]

    def steps(
        self, origin: Commit, bracket: Bracket, suspects: Sequence[Suspect]
    ) -> Iterator[Bracket]:
        """Each commit is held against `origin`, the first good one: small steps then add up.

        It follows the first suspect, with some of those that share its change if it needs them.
        """
        lead = suspects[0]
        pool = [s for s in suspects if s.shared and s.metric == lead.metric][:_POOLED]
        while middle := _next(self.between(bracket), bracket.skipped):
            found = self._ask(origin, middle, pool if lead.shared else [lead])
            if found is Answer.PRESENT:
                bracket = replace(bracket, bad=middle)
            elif found is Answer.ABSENT:
                bracket = replace(bracket, good=middle)
            else:
                bracket = replace(bracket, skipped=(*bracket.skipped, middle.sha))
            self.remeasurer.observer.note(f"{middle.short} is {_WORDS.get(found, 'skipped')}")
            yield bracket

    def conclude(self, whole: Bracket, bracket: Bracket, suspects: Sequence[Suspect]) -> Finding:
        """Fresh rounds across the bracket alone check it, and tell which suspects share it.

        The first suspect is the one that was followed.
        """
        lead, ends = suspects[0], (bracket.good, bracket.bad)
        comparison = self._compare(*ends, suspects, explains=True)
        judged = answers(suspects, self.remeasurer.rows(comparison), True)
        explained = {s: row for s, (found, row) in judged.items() if found is Answer.PRESENT}
        if lead not in explained:
            remark = "no single commit accounts for half of it"
            unmeasured = judged[lead][0] is Answer.UNKNOWN
            return Finding(
                whole,
                None,
                {lead: None},
                "bisection could not measure it" if unmeasured else remark,
            )
        if left := self.between(bracket):
            count = f"{len(left)} commits" if len(left) > 1 else "a commit"
            remark = f"{count} in the range could not be judged"
            return Finding(bracket, None, explained, remark, comparison.id)
        return Finding(bracket, bracket.bad, explained, comparison_id=comparison.id)

    def _ask(self, origin: Commit, commit: Commit, suspects: Sequence[Suspect]) -> Answer:
        try:
            comparison = self._compare(origin, commit, suspects)
        except UsageError as error:  # its job files or its settings are broken
            raise_if_machine_fault(error)
            return Answer.UNKNOWN
        return answers(suspects, self.remeasurer.rows(comparison), True)[suspects[0]][0]

    def _compare(
        self, good: Commit, bad: Commit, suspects: Sequence[Suspect], explains: bool = False
    ) -> Comparison:
        return self.remeasurer.compare(
            (good, bad), self.options, questions(suspects, True), "bisect", explains=explains
        )

    def all_causes(self, whole: Bracket, suspects: Sequence[Suspect]) -> Iterator[Finding]:
        """The suspects that one culprit does not explain are bisected in turn."""
        while suspects:
            bracket = [whole, *self.steps(whole.good, whole, suspects)][-1]
            yield (finding := self.conclude(whole, bracket, suspects))
            suspects = [suspect for suspect in suspects if suspect not in finding.explained]

    def suspects_in(self, comparison: Comparison) -> list[Suspect]:
        """Its findings, the gravest first."""
        rows = [row for row in comparison.rows if row.fails(False) and not row.result.case.is_file]
        rows.sort(key=lambda row: (row.verdict is not Verdict.BROKEN, -row.size))
        return [
            Suspect(
                self.remeasurer.key(row.result.case, row.result.hardware),
                row.result.case.label,
                row.metric,
                row.ratio,
                None if row.metric else (row.result.status.value, row.result.cause),
                takes_timing(row.result.case, row.metric),
            )
            for row in rows
        ]


def _next(commits: Sequence[Commit], skipped: Sequence[str]) -> Commit | None:
    """The middle of the longest stretch not yet tried: commits that do not build come in runs."""
    groups = itertools.groupby(commits, lambda commit: commit.sha in skipped)
    stretch = max((list(own) for tried, own in groups if not tried), key=len, default=None)
    return stretch[len(stretch) // 2] if stretch else None
