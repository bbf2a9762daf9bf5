"""Giving benchmarks of one name a series each, and each the series that it had before.

A qualifier becomes a parameter only where two benchmarks differ in it. A benchmark that was alone
so far keeps its plain series, and its results record whose that is.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchsys.spec.imported import ImportedRun, Qualifier, Splits, Subject
from benchsys.spec.phrases import listed
from benchsys.store import earlier_imports
from benchsys.store.earlier_imports import IDENTITY, Connection, StoredBenchmark
from benchsys.store.renames import current_names

Traits = tuple[tuple[str, Any], ...]
"""The qualifiers that count, sorted by name."""
_CHANGING = {"node", "folder", "command"}
"""These are known to change by themselves in CI."""


@dataclass(slots=True)
class _Seen:
    """A subject in this import."""

    points: set[object] = field(default_factory=set)
    values: dict[str, float] = field(default_factory=dict)
    """Its first value of each metric, under the metric's former name too."""


def placed(
    connection: Connection, project: str, runs: Sequence[ImportedRun], ignored: Collection[str]
) -> tuple[dict[Subject, Subject], list[str]]:
    """The subjects to store in place of those that were read, and notes for the user."""
    seen, names = _seen(runs), current_names(connection, project)
    groups: dict[tuple[Any, ...], dict[Subject, _Seen]] = defaultdict(dict)
    for subject, about in seen.items():
        identity = (*(getattr(subject, name) for name in IDENTITY), subject.machine.hardware)
        params = json.dumps(json.loads(subject.params), sort_keys=True)
        groups[names.get(subject.job, subject.job), identity, params][subject] = about
    qualifying = {each.name for subject in seen for each in subject.qualifiers}
    own = {name for _, _, params in groups for name in json.loads(params)} - qualifying
    stored = defaultdict(list)
    for each in earlier_imports.benchmarks(connection, project, {key[0] for key in groups}):
        added = {
            k: v
            for k, v in each.params.items()
            if k not in own and (k in qualifying or k in each.qualifiers)
        }
        plain = json.dumps({k: v for k, v in each.params.items() if k not in added}, sort_keys=True)
        stored[each.job, each.identity, plain].append(
            each._replace(qualifiers=each.qualifiers | added)
        )
    telling = _telling(seen)
    found: dict[Subject, Subject] = {}
    apart: dict[str, set[str]] = defaultdict(set)
    mixed, of_runs = [], set[str]()
    for key, members in groups.items():
        group = _Group(connection, members, stored.get(key, []), ignored)
        found |= {old: new for old, new in group.placed(telling) if old != new}
        for name in group.added:
            apart[name].add(key[0])
        mixed += [key[0]] * group.was_mixed
        of_runs |= group.of_runs - _CHANGING
    by_jobs = defaultdict(list)
    for name, jobs in sorted(apart.items()):
        by_jobs[listed(sorted(jobs), 1)].append(name)
    notes = [f"kept apart by {', '.join(names)}: {jobs}" for jobs, names in by_jobs.items()]
    notes += [
        f"{name} differs from file to file, and is taken to describe the run; if it describes the "
        f"benchmark, undo the import and give --param {name}"
        for name in sorted(of_runs - {*ignored})
    ]
    if mixed:
        notes.append(
            f"the stored series of {listed(sorted(set(mixed)), 1)} mix several benchmarks, and "
            "end here; `import --undo` and a second import of their files would separate them"
        )
    return found, notes


def _sure(subject: Subject) -> tuple[Qualifier, ...]:
    return tuple(each for each in subject.qualifiers if each.splits <= Splits.IN_THIS_FILE)


def _telling(subjects: Collection[Subject]) -> set[tuple[str, str]]:
    """Each job with the qualifiers that differ in it, even if its cases differ in more."""
    pairs = {(s.job, s.machine.hardware, *q[:2]) for s in subjects for q in _sure(s)}
    counts = Counter(pair[:3] for pair in pairs)
    return {(job, name) for (job, _, name), count in counts.items() if count > 1}


def _seen(runs: Sequence[ImportedRun]) -> dict[Subject, _Seen]:
    seen: dict[Subject, _Seen] = defaultdict(_Seen)
    for run in runs:
        point = run.origin.commit or run.origin.time
        for subject, what, value, *_ in run.readings:
            if subject.qualifiers:
                about = seen[subject]
                about.points.add(point)
                if what and value is not None and what.metric not in about.values:
                    about.values[what.metric] = value
                    if what.former:
                        about.values[what.former[0].metric] = value * what.former[1]
    return seen


class _Group:
    """The subjects and the stored benchmarks that differ in nothing but qualifiers."""

    def __init__(
        self,
        connection: Connection,
        members: Mapping[Subject, _Seen],
        stored: Sequence[StoredBenchmark],
        ignored: Collection[str],
    ) -> None:
        self._connection, self._members, self._stored = connection, members, stored
        self._ignored = ignored
        kinds = {q[::2] for subject in members for q in subject.qualifiers if q.name not in ignored}
        self._counting = {name for name, splits in kinds if self._counts(name, Splits(splits))}
        self.added: set[str] = set()
        """The qualifiers that became parameters of new series."""
        self.of_runs: set[str] = set()
        """Those that differ within a series."""
        self.was_mixed = False

    def _counts(self, name: str, splits: Splits) -> bool:
        if splits <= Splits.IN_THIS_FILE or any(name in each.params for each in self._stored):
            return True
        # What is already told apart needs nothing more, and this one may change with each run.
        alike: dict[object, list[Subject]] = defaultdict(list)
        for subject in self._members:
            key = (q for q in _sure(subject) if q.name not in self._ignored)
            alike[tuple(key) if splits is Splits.IN_ONE_IMPORT else ()].append(subject)
        return any(self._differ(subjects, name, splits) for subjects in alike.values())

    def _differ(self, subjects: Sequence[Subject], name: str, splits: Splits) -> bool:
        at: dict[object, set[object]] = defaultdict(set)
        for subject in subjects:
            for each in subject.qualifiers:
                for point in self._members[subject].points if each.name == name else ():
                    at[point].add(each.value)
        for other in self._stored if splits is Splits.AT_ONE_COMMIT else ():
            if other.commit in at and name in other.qualifiers:
                at[other.commit].add(other.qualifiers[name])
        sizes = [len(values) for values in at.values() if len(values) > 1]
        enough = len(sizes) >= (2 if splits is Splits.REPEATEDLY else 1)
        return enough and 2 * max(sizes) > len(set().union(*at.values()))  # the same ones recur

    def _traits(self, qualifiers: Mapping[str, Any]) -> Traits:
        return tuple(sorted(item for item in qualifiers.items() if item[0] in self._counting))

    def placed(self, telling: Collection[tuple[str, str]]) -> Iterator[tuple[Subject, Subject]]:
        traits = {s: self._traits({q.name: q.value for q in s.qualifiers}) for s in self._members}
        fuller = _fuller(set(traits.values()))
        values: dict[Traits, dict[str, float]] = {}
        for subject, about in self._members.items():
            traits[subject] = fuller.get(traits[subject], traits[subject])
            values.setdefault(traits[subject], about.values)
        theirs = [self._traits(each.qualifiers) for each in self._stored]
        continued = self._continued(values, theirs)
        counts = Counter(name for name, _ in {pair for each in (*values, *theirs) for pair in each})
        alone = len(values) == 1 and not theirs
        first = {own: dict(each.qualifiers) for own, each in continued.items()}
        for subject, own in traits.items():
            for name, value, _ in subject.qualifiers:
                if first.setdefault(own, {}).setdefault(name, value) != value:
                    self.of_runs.add(name)
            params = json.loads(subject.params)
            if own in continued:
                params = continued[own].params
            else:
                shown = {k: v for k, v in own if counts[k] > 1 or (subject.job, k) in telling}
                shown = shown if shown or alone else dict(own)
                self.added |= shown.keys()
                params |= shown
            stated = {each.name for each in subject.qualifiers}
            inherited = (Qualifier(*pair) for pair in own if pair[0] not in stated)
            yield (
                subject,
                subject._replace(
                    params=json.dumps(params), qualifiers=(*subject.qualifiers, *inherited)
                ),
            )

    def _continued(
        self, values: Mapping[Traits, Mapping[str, float]], theirs: Sequence[Traits]
    ) -> dict[Traits, StoredBenchmark]:
        """Those that agree in most are paired first. Among equals, the nearest in value."""
        pairs = sorted(_agreeing(values, theirs), key=lambda pair: -pair[2])
        found: dict[Traits, int] = {}
        for count in dict.fromkeys(pair[2] for pair in pairs):
            taken, rivals = set(found.values()), defaultdict(list)
            for own, place, shared in pairs:
                if shared == count and own not in found and place not in taken:
                    rivals[place].append(own)
            choices = Counter(own for several in rivals.values() for own in several)
            ranked = []
            for place, several in rivals.items():
                if len(several) == 1 and choices[several[0]] == 1:
                    found[several[0]] = place
                else:
                    ranked += self._by_distance(place, {own: values[own] for own in several})
            for _, place, own in sorted(ranked, key=lambda each: each[:2]):
                if own not in found and place not in taken:
                    found[own] = place
                    taken.add(place)
        return {own: self._stored[place] for own, place in found.items()}

    def _by_distance(
        self, place: int, rivals: Mapping[Traits, Mapping[str, float]]
    ) -> list[tuple[float, int, Traits]]:
        """None continues a series whose results at one commit were those of several."""
        recent = earlier_imports.recent(self._connection, self._stored[place].id)
        distances = {
            own: [_distance(values, old) for _, old in recent] for own, values in rivals.items()
        }
        nearest = {min(rivals, key=lambda own: distances[own][n]) for n in range(len(recent))}
        if len(nearest) > 1 and 2 * len({point for point, _ in recent}) <= len(recent) + 1:
            self.was_mixed = True
            return []
        return [(sum(each), place, own) for own, each in distances.items()]


def _distance(new: Mapping[str, float], old: Mapping[str, float]) -> float:
    pairs = [(new[metric], old[metric]) for metric in new.keys() & old.keys()]
    gaps = [abs(a - b) / (abs(a) + abs(b) or 1) for a, b in pairs]
    return sum(gaps) / len(gaps) if gaps else math.inf


def _agreeing(
    ours: Collection[Traits], theirs: Sequence[Traits]
) -> Iterator[tuple[Traits, int, int]]:
    """Each pair that differs in no qualifier that both state, with the number of those."""
    by_names = defaultdict(list)
    for own in ours:
        by_names[frozenset(name for name, _ in own)].append(own)
    for names, alike in by_names.items():
        places = defaultdict(list)
        for place, other in enumerate(theirs):
            places[tuple(pair for pair in other if pair[0] in names)].append(place)
        for shared in {frozenset(name for name, _ in key) for key in places}:
            for own in alike:
                for place in places.get(tuple(pair for pair in own if pair[0] in shared), ()):
                    yield own, place, len(shared)


def _fuller(traits: Collection[Traits]) -> dict[Traits, Traits]:
    """A file that says less, as an older tool's does, is of the only benchmark that fits it."""
    if len(set(map(len, traits))) < 2:
        return {}
    every, fits = list(traits), defaultdict(list)
    for own, place, shared in _agreeing(every, every):
        if shared == len(own) < len(every[place]):
            fits[own].append(every[place])
    longest = {own: max(several, key=len) for own, several in fits.items()}
    return {
        own: full
        for own, full in longest.items()
        if all(set(each) <= set(full) for each in fits[own])
    }
