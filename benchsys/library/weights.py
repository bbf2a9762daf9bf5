"""The weights that the oracle's modules use, and the implementation's own for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, jit, nn

from benchsys.check.modules import ModuleOracle, Place, places, weights_of
from benchsys.check.state import same_values
from benchsys.library.arguments import is_plain
from benchsys.library.closures import Held
from benchsys.spec.binding import Function


@dataclass(frozen=True)
class Weight:
    name: str
    """In messages."""
    key: str
    """In the `ModuleOracle`."""
    place: Place
    own: Place | None
    """The implementation's."""


class _Holder(nn.Module):
    """A function as a module, so that the weights of the modules that it holds can be replaced."""

    def __init__(self, function: Function, modules: Sequence[nn.Module]) -> None:
        super().__init__()
        self.held, self.forward = nn.ModuleList(modules), function


def module_oracle(
    function: Function, count: int, held: Held, weights: Sequence[Weight]
) -> ModuleOracle:
    """The function takes `count` tensors."""
    holder = _Holder(function, [net for _, net in _replaceable(held)])
    return ModuleOracle(holder, count, [weight.key for weight in weights])


def _replaceable(held: Held) -> list[tuple[str, nn.Module]]:
    return [(name, net) for name, net in held.modules if not isinstance(net, jit.ScriptModule)]


def weights_used(
    oracle: Held, used: frozenset[int], impl: Held, taken: Sequence[str]
) -> list[Weight]:
    """One that the oracle also holds in a variable cannot be replaced, and so is left out."""
    modules, loose = _replaceable(oracle), {id(x) for _, x in oracle.tensors}
    theirs = [pair for _, net in impl.modules for pair in places(net).items()]
    theirs += [(name, Place(nn.Module(), "", x)) for name, x in impl.tensors]
    found = []
    for key, place in weights_of(_Holder(print, [net for _, net in modules])).items():
        if id(x := place.tensor) in used and id(x) not in loose and is_plain(x):
            _, index, inner = key.split(".", 2)
            name = f"{modules[int(index)][0]}.{inner}".lstrip(".")
            name = f"self.{name}" if name in taken else name
            found.append(Weight(name, key, place, _counterpart(inner, place, theirs)))
    claims = [id(weight.own.tensor) for weight in found if weight.own]
    return [
        Weight(
            w.name, w.key, w.place, w.own if w.own and claims.count(id(w.own.tensor)) == 1 else None
        )
        for w in found
    ]


def _counterpart(name: str, place: Place, theirs: Sequence[tuple[str, Place]]) -> Place | None:
    """The very tensor, or else the one with its name and its values, or else with its values."""
    x = place.tensor
    if any(other.tensor is x for _, other in theirs):
        return place
    equal = [
        (its_name, other)
        for its_name, other in theirs
        if other.attribute and other.is_buffer == place.is_buffer and _equal(other.tensor, x)
    ]
    for found in ([pair for pair in equal if pair[0] == name], equal):
        distinct: Mapping[int, Any] = {id(other.tensor): other for _, other in found}
        if len(distinct) == 1:
            return found[0][1]
    return None


def _equal(x: Tensor, y: Tensor) -> bool:
    return is_plain(x) and x.device == y.device and same_values(x.detach(), y.detach())
