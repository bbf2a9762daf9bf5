"""A call's arguments, of which only some are tensors: others are None, numbers or lists."""

from collections.abc import Iterator, Sequence
from typing import Any

from benchsys.errors import UsageError
from benchsys.spec.inputs import Input

Template = tuple[Any, ...]
"""The arguments, with `...` in the place of each tensor."""

_PLAIN = (type(None), bool, int, float, complex, str)


def split(arguments: Sequence[Any]) -> tuple[tuple[Input, ...], Template]:
    """The tensors among declared arguments, in order, and the rest."""
    inputs: list[Input] = []

    def blanked(item: Any) -> Any:
        if isinstance(item, Input):
            inputs.append(item)
            return ...
        if isinstance(item, list | tuple):
            return (list if isinstance(item, list) else tuple)(map(blanked, item))
        if isinstance(item, _PLAIN) or type(item).__name__ == "dtype":
            return item
        hint = "; give a tensor as Input(values=...)" if hasattr(item, "shape") else ""
        raise UsageError(f"an input cannot be a {type(item).__name__}{hint}")

    template = tuple(map(blanked, arguments))
    return tuple(inputs), template


def filled(template: Template | None, tensors: Sequence[Any]) -> list[Any]:
    """Without a template, the arguments are the tensors."""
    remaining = iter(tensors)

    def fill(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return type(item)(map(fill, item))
        return next(remaining) if item is ... else item

    return list(tensors) if template is None else list(map(fill, template))


def tensor_names(template: Template, known: Sequence[str]) -> list[str]:
    """`known` has the names of the first arguments. A list's tensors are `xs[0]` and so on."""

    def within(item: Any, name: str) -> Iterator[str]:
        if isinstance(item, list | tuple):
            for index, part in enumerate(item):
                yield from within(part, f"{name}[{index}]")
        elif item is ...:
            yield name

    return [
        name
        for position, item in enumerate(template)
        for name in within(item, known[position] if position < len(known) else f"input {position}")
    ]
