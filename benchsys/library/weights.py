"""The weights that an oracle holds, as inputs of its problem, and the implementation's own."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from benchsys.check.candidate import Candidate
from benchsys.check.modules import (
    ModuleOracle,
    Place,
    as_input,
    places,
    varied,
    weights_of,
    with_weights,
)
from benchsys.check.problem import Problem
from benchsys.check.state import same_values
from benchsys.library.closures import Held
from benchsys.library.domains import says_nothing
from benchsys.library.first_run import FirstRun
from benchsys.library.holder import Holder
from benchsys.library.tensors import is_plain
from benchsys.library.verification import Remarks, all_equal
from benchsys.spec.binding import Function
from benchsys.spec.phrases import listed


@dataclass(frozen=True)
class _Weight:
    name: str
    place: Place
    own: Place | None
    """The implementation's."""
    constant: bool

    @property
    def trainable(self) -> bool:
        both = (self.place.tensor, self.own.tensor) if self.own else ()
        return bool(both) and all(x.requires_grad and not x.is_inference() for x in both)


class Weights:
    def __init__(
        self,
        problem: Problem,
        oracle: Held,
        impl: Held,
        run: FirstRun,
        run_again: Callable[[Function], FirstRun],
    ) -> None:
        """`run_again` shows which weights the oracle still reaches once they are replaced."""
        self._problem, self._count, self._run = problem, len(problem.inputs), run
        self._holder = holder = Holder(problem.oracle, oracle)
        found = weights_of(holder)
        used = {k: p for k, p in found.items() if id(p.tensor) in run.used and is_plain(p.tensor)}
        if used:
            module = ModuleOracle(holder, self._count, [*used])
            copies = [place.tensor.detach().clone() for place in used.values()]
            reached = run_again(lambda *inputs: module(*inputs, *copies)).used
            used = {key: place for key, place in used.items() if id(place.tensor) not in reached}
        self._out_of_reach = [
            holder.names_of(key)[0]
            for key, place in found.items()
            if key not in used and id(place.tensor) in run.used and place.tensor.requires_grad
        ]
        self._uniform_constants = [
            holder.names_of(key)[0]
            for key, place in found.items()
            if id(x := place.tensor) in run.used and is_plain(x) and x.is_floating_point()
            if (key not in used or holder.is_constant(place) or not _hides_faults(place))
            and says_nothing(x.detach())
        ]
        self._module = ModuleOracle(holder, self._count, [*used])
        self._weights = dict(self._matched(used, impl))

    def _matched(self, used: dict[str, Place], impl: Held) -> Iterator[tuple[str, _Weight]]:
        theirs = [pair for _, net in impl.modules for pair in places(net).items()]
        theirs += [("", Place(self._holder.variables, "", x)) for _, x in impl.tensors]
        names = {key: self._holder.names_of(key) for key in used}
        own = {
            key: _counterpart(names[key][1], place, theirs)
            for key, place in used.items()
            if not self._holder.is_constant(place)
        }
        claims, taken = Counter(id(p.tensor) for p in own.values() if p), {*self._problem.names}
        for key, place in used.items():
            name, match = names[key][0], own.get(key)
            while name in taken:
                name = f"self.{name}"
            taken.add(name)
            alone = match and claims[id(match.tensor)] == 1
            yield key, _Weight(name, place, match if alone else None, key not in own)

    def as_inputs(
        self, trained: bool, vary: bool, later: Callable[[], Held], remarks: Remarks
    ) -> Problem:
        """The problem, with the weights after its own inputs.

        `later` calls the implementation, and gives what it then holds.
        """
        problem, weights = self._problem, [*self._weights.values()]
        if trained and self._out_of_reach:
            remarks.caveats.append(
                f"the gradient of {listed(self._out_of_reach)} was not checked: "
                "pass that as an argument"
            )
        if self._uniform_constants:
            remarks.caveats.append(all_equal(self._uniform_constants))
        if not weights:
            return problem
        unmatched = [w for w in weights if not (w.own or w.constant)]
        lost = [w.name for w in unmatched if id(w.place.tensor) in self._run.changed]
        if unmatched:
            names = listed([w.name for w in unmatched])
            remarks.notes.append(f"the implementation has nothing with the values of {names}")
        if trained and any(item.grad for item in problem.inputs):
            lost += [f"the gradient of {w.name}" for w in unmatched if w.place.tensor.requires_grad]
        if lost:
            remarks.caveats.append(f"not checked, for want of a counterpart: {listed(lost)}")
        uniform = [w for w in weights if not w.constant and _hides_faults(w.place)]
        values = {w.name: w.place.tensor.detach().to("cpu", copy=True) for w in weights}
        # An implementation that has other tensors may have copied or folded weights into them.
        if uniform and vary and not (unmatched or self._holds_more(later())):
            _vary(uniform, values, problem.seed)
            remarks.notes.append(
                "varied for the check, since all elements were equal: "
                f"{listed([w.name for w in uniform])} (vary_weights=False turns that off)"
            )
        elif uniform:
            remarks.blind.append(
                f"a fault in the use of {listed([w.name for w in uniform])} may pass, "
                "because all elements are equal: use random values"
            )
        inputs = (as_input(values[w.name], trained and w.trainable) for w in weights)
        unjudged = {self._count + i for i, w in enumerate(weights) if w.name in lost}

        def oracle(*tensors: Tensor) -> Any:
            return self._module(*(x.clone() if i in unjudged else x for i, x in enumerate(tensors)))

        return replace(
            problem,
            oracle=oracle,
            inputs=(*problem.inputs, *inputs),
            given=(*problem.given, *(x.contiguous() for x in values.values())),
            given_names=(*problem.names, *(w.name for w in weights)),
        )

    def _holds_more(self, impl: Held) -> bool:
        """Than its weights, and tables that the oracle has too."""
        own = {id(w.own.tensor) for w in self._weights.values() if w.own}
        shared = [p.tensor for p in weights_of(self._holder).values() if not p.hides_faults]
        return any(
            id(x) not in own and not any(x is y or _equal(x, y) for y in shared)
            for x in impl.all_tensors()
            if x.dtype not in (torch.int64, torch.bool)
        )

    def buffers(self) -> set[int]:
        """Their positions among the inputs."""
        return {self._count + i for i, w in enumerate(self._weights.values()) if w.place.is_buffer}

    def lent_to(self, candidate: Candidate) -> Candidate:
        """Its function takes the problem's own inputs, and uses its own weights."""
        if not self._weights:
            return candidate
        own = {key: weight.own for key, weight in self._weights.items() if weight.own}
        return with_weights(candidate, self._module, lambda: (candidate.function, own))


def _hides_faults(place: Place) -> bool:
    """A single number does so only as a gate of 0 or a scale of 1."""
    return place.hides_faults and says_nothing(place.tensor.detach())


def _vary(weights: Sequence[_Weight], values: dict[str, Tensor], seed: int) -> None:
    """In `values` for the oracle, and in the implementation's own tensors."""
    torch.default_generator.manual_seed(seed)
    for weight in weights:
        assert weight.own
        x = values[weight.name].copy_(varied(values[weight.name]))
        with torch.inference_mode(weight.own.tensor.is_inference()):
            weight.own.tensor.data.copy_(x)


def _equal(x: Tensor, y: Tensor) -> bool:
    alike = is_plain(x) and is_plain(y) and x.device == y.device
    return alike and same_values(x.detach(), y.detach())


def _counterpart(name: str, place: Place, theirs: Sequence[tuple[str, Place]]) -> Place | None:
    """The very tensor, or else the one with its name and its values, or else with its values."""
    x = place.tensor
    if any(other.tensor is x for _, other in theirs):
        return place
    equal = [
        (its_name, other)
        for its_name, other in theirs
        if (other.attribute or other.tensor.requires_grad) and other.is_buffer == place.is_buffer
        if _equal(other.tensor, x)
    ]
    for found in ([pair for pair in equal if name and pair[0] == name], equal):
        if len({id(other.tensor) for _, other in found}) == 1:
            return found[0][1]
    return None
