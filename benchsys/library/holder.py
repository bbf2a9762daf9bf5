"""A function as a module, so that the weights which it holds can be replaced during a call."""

from typing import Any

from torch import jit, nn

from benchsys.check.modules import Place
from benchsys.library.closures import Held
from benchsys.spec.binding import Function


class Holder(nn.Module):
    """Its weights are those of the function's modules, and its floating-point variables."""

    def __init__(self, function: Function, held: Held) -> None:
        super().__init__()
        modules, variables = [], [(name, x) for name, x in held.tensors if x.is_floating_point()]
        for name, net in held.modules:
            if isinstance(net, jit.ScriptModule):  # torch refuses to replace its weights
                variables += net.named_parameters(prefix=name)
            else:
                modules.append((name, net))
        self.held, self.variables = nn.ModuleList(net for _, net in modules), nn.Module()
        own: dict[str, Any] = {str(index): x for index, (_, x) in enumerate(variables)}
        self.variables._parameters.update(own)  # unlike register_parameter, it takes any tensor
        self._names: dict[str, list[tuple[str, Any]]] = {"held": modules, "variables": variables}
        self._function, self._setters = function, held.setters

    def names_of(self, key: str) -> tuple[str, str]:
        """Of the weight with this key: as the function knows it, and as its own module does."""
        group, index, *inner = key.split(".")
        parts = filter(None, [self._names[group][int(index)][0], *inner])
        return ".".join(parts) or "a tensor that it holds", ".".join(inner)

    def is_constant(self, place: Place) -> bool:
        """Whether it is a mere variable of the function's, of which nothing is to be checked."""
        return place.owner is self.variables and not place.tensor.requires_grad

    def forward(self, *args: Any) -> Any:
        pairs = zip(self._names["variables"], self.variables._parameters.values(), strict=True)
        swaps = [(put, old, new) for (_, old), new in pairs for put in self._setters[id(old)]]
        try:
            for put, _, new in swaps:
                put(new)
            return self._function(*args)
        finally:
            for put, old, _ in swaps:
                put(old)
