"""Which of the nested operators of a recording are listed: those that the user's code called."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from benchsys.measure.profile import Span

_NODE = "autograd::engine::evaluate_function: "
_STOCK_NODE = re.compile(r"Backward\d+$|torch::autograd::\w+$")
_REGISTERED = re.compile(r"(?!profiler::|autograd::)\w+::")
_DTYPES = {
    "float": "float32",
    "double": "float64",
    "long int": "int64",
    "int": "int32",
    "short int": "int16",
    "signed char": "int8",
    "unsigned char": "uint8",
    "c10::Half": "float16",
}


@dataclass
class Operator:
    name: str
    span: Span
    whole: bool
    """Whether all that it calls counts as its own. A custom operator's calls are listed apart."""
    node: int
    """The sequence number of the backward node that it ran in, or -1."""
    inner: list[Span] = field(default_factory=list)
    apart: list[Span] = field(default_factory=list)

    @property
    def inputs(self) -> list[tuple[list[int], str]]:
        """The shape and the dtype of each tensor that has dimensions."""
        node = self.span.name.startswith(_NODE) and self.inner
        return inputs_of(self.inner[0] if node else self.span)

    @property
    def shapes(self) -> str:
        return ", ".join(str(shape) for shape, _ in self.inputs[:6])

    @property
    def copies(self) -> list[tuple[str, Span]]:
        """Each with what it converts."""
        found = []
        for span in (self.span, *self.inner):
            if span.name == "aten::copy_" and len(inputs := inputs_of(span)) == 2:
                (_, target), (_, source) = inputs
                found.append((f"{source} to {target}" if source != target else "", span))
        return found


def inputs_of(span: Span) -> list[tuple[list[int], str]]:
    return [
        (list(shape), _DTYPES.get(dtype) or dtype.removeprefix("c10::").lower())
        for shape, dtype in zip(span.shapes, span.dtypes, strict=False)
        if shape
    ]


def operators(spans: Iterable[Span]) -> list[Operator]:
    """In order. Annotations, compiled regions and Python's autograd functions are looked through.

    Threads are not told apart: the caller waits while autograd's thread runs a backward pass.
    """
    found: list[Operator] = []
    enclosing: list[Operator] = []
    node = Span("", 0, 0)
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        while enclosing and enclosing[-1].span.end <= span.start:
            enclosing.pop()
        if enclosing and enclosing[-1].whole:
            enclosing[-1].inner.append(span)
            continue
        name = span.name.removeprefix(_NODE)
        if is_node := name != span.name:
            node = span
        stock = bool(_STOCK_NODE.search(name)) if is_node else name.startswith("aten::")
        if stock or (not is_node and _REGISTERED.match(name)):
            name = name.removeprefix("torch::autograd::")
            found.append(
                Operator(name, span, stock, node.sequence if span.start < node.end else -1)
            )
            if enclosing:
                enclosing[-1].apart.append(span)
            enclosing.append(found[-1])
    return found
