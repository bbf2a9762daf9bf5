"""Constructing a module so that it has the weights of another, whatever it does with them.

The same seed gives it the same random weights. It remains to hand over the constants that benchsys
has varied, and weights that it draws in another order. Its constructor may fold or pack those, so
a first construction finds out which tensor is which. In a second, each gets its values as soon as
it is initialised, before the constructor can read it.
"""

import contextlib
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as hooks
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

Sample = tuple[float, ...]
"""A few of a tensor's values, which tell it from the others of its size."""
_DRAWS = re.compile(r"^rand|(uniform|normal|orthogonal)_$")
_SAMPLED = 16


@dataclass(frozen=True, eq=False)
class Weight:
    name: str
    elements: int
    is_parameter: bool
    sample: Sample

    @property
    def attribute(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def constant(self) -> bool:
        return len(set(self.sample)) == 1


Key = Callable[[Weight], Hashable]
# Which tensor stands for which: by the first of these that they share, and then in order.
_SAME_DRAW: Sequence[Key] = [lambda w: w.name, lambda w: w.attribute, lambda w: None]
_SAME_CONSTANT: Sequence[Key] = [
    lambda w: w.name,
    lambda w: (w.attribute, w.sample),
    lambda w: (w.is_parameter, w.sample),
    lambda w: w.attribute,
    lambda w: w.sample,
]


def weights_of(net: nn.Module) -> list[Weight]:
    return [_weight(name, x) for name, x in _tensors(net).items()]


def with_weights_of(
    reference: nn.Module, initial: Sequence[Weight], construct: Callable[[], nn.Module], seed: int
) -> nn.Module:
    """`initial` has the reference's weights as this seed made them."""
    with _constructing(seed, {}) as first:
        net = construct()
    paths = {id(owner): path for path, owner in net.named_modules()}
    own = [
        _weight(f"{paths.get(id(owner), '?')}.{attribute}".lstrip("."), x)
        for owner, attribute, x in first.registered
    ]
    tensors, free, wanted = _tensors(reference), list(own), list(initial)
    random = [w for w in wanted if not w.constant]
    # If only some names recur, they may have shifted, as those in a shorter Sequential do.
    same_names = {w.name for w in random} <= {w.name for w in own}
    _pair(free, random, [lambda w: (same_names and w.name, w.sample)])
    draws = [w for w in free if w.sample in first.draws and not w.constant]
    redrawn = _pair(draws, random, _SAME_DRAW)
    free = [w for w in free if w not in redrawn]
    constants = _pair(free, [w for w in wanted if w.constant], _SAME_CONSTANT)
    plan = {own.index(w): (w.sample, tensors[theirs.name]) for w, theirs in redrawn.items()}
    plan |= {own.index(w): (t.sample, tensors[t.name]) for w, t in constants.items()}
    if not plan:
        return net
    del net, first
    with _constructing(seed, plan) as second:
        net = construct()
    for _, _, x in second.registered:
        second.hand_over(x)
    return net


def _pair(own: list[Weight], theirs: list[Weight], keys: Sequence[Key]) -> dict[Weight, Weight]:
    """The pairs are taken out of both lists."""
    pairs = {}
    for key in keys:
        for weight in list(theirs):
            alike = (w for w in own if w.elements == weight.elements and key(w) == key(weight))
            if match := next(alike, None):
                pairs[match] = weight
                own.remove(match)
                theirs.remove(weight)
    return pairs


def _tensors(net: nn.Module) -> dict[str, Tensor]:
    every: dict[str, Tensor] = {**dict(net.named_parameters()), **dict(net.named_buffers())}
    return {name: x for name, x in every.items() if _is_weight(x)}


def _is_weight(x: object) -> bool:
    return isinstance(x, Tensor) and not nn.parameter.is_lazy(x) and x.is_floating_point()


def _weight(name: str, x: Tensor) -> Weight:
    return Weight(name, x.numel(), isinstance(x, nn.Parameter), _sample(x))


def _sample(x: Tensor) -> Sample:
    step = max(x.numel() // _SAMPLED, 1) | 1  # an even one may meet only zeros of a mask
    return tuple(x.detach().flatten()[::step].tolist())


class _Construction(TorchFunctionMode):
    """`plan` has, by order of registration, a tensor's sample once initialised, and its values."""

    def __init__(self, plan: Mapping[int, tuple[Sample, Tensor]]) -> None:
        super().__init__()
        self.registered: list[tuple[nn.Module, str, Tensor]] = []
        self.draws: set[Sample] = set()
        self._plan, self._places = plan, dict[int, int]()

    def register(self, owner: nn.Module, attribute: str, x: Any) -> None:
        if id(x) not in self._places and _is_weight(x):
            self._places[id(x)] = len(self.registered)
            self.registered.append((owner, attribute, x))

    def register_all(self, owner: nn.Module, attribute: str, layer: nn.Module | None) -> None:
        """A layer that was copied has registered nothing itself."""
        for part in layer.modules() if layer is not None else ():
            for name, x in (part._parameters | part._buffers).items():
                self.register(part, name, x)

    def hand_over(self, x: Any) -> None:
        if planned := self._plan.get(self._places.get(id(x), -1)):
            sample, values = planned
            if x.numel() == values.numel() and _sample(x) == sample:
                x.data.copy_(values.detach().reshape(x.shape))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for x in tree_leaves((args, kwargs)) if self._plan else ():
            self.hand_over(x)
        result = func(*args, **kwargs or {})
        if _DRAWS.search(getattr(func, "__name__", "")) and _is_weight(result):
            self.draws.add(_sample(result))
        return result


@contextlib.contextmanager
def _constructing(seed: int, plan: Mapping[int, tuple[Sample, Tensor]]) -> Iterator[_Construction]:
    construction = _Construction(plan)
    with (
        hooks.register_module_parameter_registration_hook(construction.register),
        hooks.register_module_buffer_registration_hook(construction.register),
        hooks.register_module_module_registration_hook(construction.register_all),
        seeded(seed),
        construction,
    ):
        yield construction


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng([]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        yield
