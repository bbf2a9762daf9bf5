"""Scaling down the integers in a KernelBench problem's source until it is cheap.

The same rules serve every problem. Counts of layers, heads and groups are capped. Widths that are
written into a class are all divided by one factor. Then the largest size outside the classes is
halved, again and again, for as long as the model runs and that brings it nearer to the aims.
"""

import ast
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from benchsys.errors import UsageError
from benchsys.spec.tracebacks import explain

Names = dict[str, Any]
"""The globals of a problem's file."""


class Cost(NamedTuple):
    elements: int
    """Of the largest input or intermediate result."""
    parameters: int
    operators: int


AIMS = Cost(elements=8192, parameters=20_000, operators=100)
LIMITS = Cost(elements=40_000, parameters=300_000, operators=400)
LARGEST_SIZE, SMALLEST_SIZE, SMALLEST_BATCH, SMALLEST_WIDTH = 128, 3, 2, 16
CAPS = {"num_layers$": 2, "(layers|repeats|depths)$": 1, "(groups|heads?)$": 4}
GEOMETRY = "kernel|stride|padding|dilation"
_INPUT_FUNCTIONS = ("get_inputs", "get_init_inputs")


def example_inputs(names: Names) -> list[Tensor]:
    return [torch.as_tensor(x) for x in names["get_inputs"]()]


def refitted(names: Names, inputs: Sequence[Any], counter: "_Counter | None" = None) -> nn.Module:
    """The model, run once so that each linear layer takes as many features as now reach it."""
    model: nn.Module = names["Model"](*names["get_init_inputs"]()).eval()
    linear = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)]
    hooks = [layer.register_forward_pre_hook(_refit) for layer in linear]
    if counter or hooks:
        with torch.no_grad(), counter or torch.no_grad():
            model(*inputs)
    for hook in hooks:
        hook.remove()
    return model.requires_grad_(False)


def _refit(layer: Any, arguments: Sequence[Tensor]) -> None:
    if (features := arguments[0].shape[-1]) != layer.in_features:
        with _disable_current_modes():
            layer.in_features = features
            layer.weight = torch.nn.Parameter(layer.weight.new_empty(layer.out_features, features))
            layer.reset_parameters()


class _Counter(TorchDispatchMode):
    """Counts operators on the meta device, where each is slow enough to be worth remembering."""

    def __init__(self, results: dict[Any, Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.results, self.sizes = results, list[int]()

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function.is_view:
            return function(*args, **kwargs)
        parts = tree_leaves((args, kwargs))
        key = (
            function,
            repr([(x.shape, x.stride(), x.dtype) if torch.is_tensor(x) else x for x in parts]),
        )
        if key not in self.results:
            self.results[key] = function(*args, **kwargs)
        result = args[0] if function._schema.is_mutable else self.results[key]
        self.sizes.append(
            max((y.numel() for y in tree_leaves(result) if torch.is_tensor(y)), default=0)
        )
        return (
            result.detach()
            if torch.is_tensor(result) and not function._schema.is_mutable
            else result
        )


class _NoValues(TorchFunctionMode):
    """A number that is read from a tensor on the meta device is taken to be zero."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in ("item", "tolist") and args[0].is_meta:
            args = [torch.zeros_like(args[0], device="cpu")]
        return func(*args, **kwargs or {})


class _Products(ast.NodeTransformer):
    """Makes one number of a size that is written as 1024 * 2."""

    def visit_BinOp(self, node: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node.op, ast.Mult) and _is_integer(node.left) and _is_integer(node.right):
            return ast.copy_location(ast.Constant(node.left.value * node.right.value), node)
        return node


def _is_integer(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int


def integers(node: ast.AST, name: str = "") -> Iterator[tuple[Any, str]]:
    """Each integer literal, with the name of the variable or argument that it is given to."""
    if _is_integer(node):
        yield node, name
    elif isinstance(node, ast.Assign):
        yield from integers(node.value, ast.unparse(node.targets[0]))
    elif isinstance(node, ast.arguments):
        for argument, default in zip(node.args[::-1], node.defaults[::-1], strict=False):
            yield from integers(default, argument.arg)
    else:
        for child in ast.iter_child_nodes(node):
            yield from integers(child, name if isinstance(node, ast.List | ast.Tuple) else "")


def parsed(path: Path) -> ast.Module:
    """With one literal for each size outside the classes."""
    tree = ast.parse(path.read_bytes(), path)
    for statement in tree.body:
        if not isinstance(statement, ast.ClassDef):
            _Products().visit(statement)
    return tree


class Source:
    """A problem's syntax tree, whose literals are changed in place.

    Unless it `narrows`, the model's own code stays as it is: only its arguments change.
    """

    names: Names
    cost: Cost
    total: int

    def __init__(self, path: Path, narrows: bool, aims: Cost = AIMS) -> None:
        self.path, self.tree, self.narrows, self.aims = path, parsed(path), narrows, aims
        self.sizes, self.batches, self.widths = list[Any](), list[Any](), list[Any]()
        for statement in self.tree.body:
            if narrows or getattr(statement, "name", "get_inputs") in _INPUT_FUNCTIONS:
                self._sort_literals(statement)
        self.original = {node: node.value for node in self.sizes}
        self.error: Exception | None = None
        self._results: dict[Any, Any] = {}

    def _sort_literals(self, statement: ast.stmt) -> None:
        for node, name in integers(statement):
            if caps := [cap for pattern, cap in CAPS.items() if re.search(pattern, name)]:
                node.value = min(node.value, caps[0])
            elif isinstance(statement, ast.ClassDef):
                self.widths += [node] * (node.value >= SMALLEST_WIDTH)
            elif node.value > SMALLEST_SIZE and not re.search(GEOMETRY, name):
                self.sizes.append(node)
                self.batches += [node] * ("batch" in name)

    def attempt(
        self, changes: Mapping[Any, int], useful: Callable[[Cost, int], bool] | None = None
    ) -> bool:
        """Keeps the new values of these literals if the model runs and they are useful."""
        before, self.error = {node: node.value for node in changes}, None
        for node, value in changes.items():
            node.value = value
        try:
            names, cost, total = self._measure()
            if useful is None or useful(cost, total):
                self.names, self.cost, self.total = names, cost, total
                return True
        except Exception as error:
            self.error = error
        for node, value in before.items():
            node.value = value
        return False

    def _measure(self) -> tuple[Names, Cost, int]:
        names: Names = {"__name__": self.path.stem}
        counter = _Counter(self._results)
        exec(compile(self.tree, self.path, "exec"), names)
        with torch.device("meta"), _NoValues():
            inputs = example_inputs(names)
            if self.narrows:
                model = refitted(names, inputs, counter)
            else:
                model = names["Model"](*names["get_init_inputs"]()).eval()
                with torch.no_grad(), counter:
                    model(*inputs)
        sizes = [x.numel() for x in inputs] + counter.sizes
        parameters = sum(p.numel() for p in model.parameters())
        return names, Cost(max(sizes), parameters, len(counter.sizes)), sum(sizes)

    def nearer(self, cost: Cost, total: int) -> bool:
        """Whether something that is over its aim has fallen by a twentieth."""
        pairs = zip((total, *cost[1:]), (self.total, *self.cost[1:]), strict=True)
        return any(
            now > aim and after <= 0.95 * before
            for now, aim, (after, before) in zip(self.cost, self.aims, pairs, strict=True)
        )


def _halved_to(size: int, limit: float) -> int:
    return size if size <= limit else _halved_to(size // 2, limit)


def _narrow(source: Source) -> None:
    widths = {node: node.value for node in source.widths}
    for factor, enough in (2, AIMS), (4, AIMS), (8, AIMS), (16, LIMITS):
        if widths and source.cost.parameters > enough.parameters:
            source.attempt({node: width // factor for node, width in widths.items()}, source.nearer)


def _reduce(source: Source, node: Any) -> bool:
    """A size moves alone if the model then runs, or else with its equals, or its divisors."""

    def smallest(size: Any) -> int:
        return SMALLEST_BATCH if size in source.batches else SMALLEST_SIZE

    equals = [size for size in source.sizes if size.value == node.value]
    divisors = [size for size in source.sizes if node.value % size.value == 0]
    for quarters, group in (2, [node]), (2, equals), (3, [node]), (3, equals), (2, divisors):
        values = {size: size.value * quarters // 4 for size in group}
        changes = {size: value for size, value in values.items() if value >= smallest(size)}
        if node in changes:
            kept = source.attempt(changes, source.nearer)
            if source.error is None:
                return kept
    return False


def _descend(source: Source) -> None:
    """The largest size goes first, and a batch counts four times. Ties keep the original order."""

    def priority(node: Any) -> tuple[int, int]:
        return node.value * (4 if node in source.batches else 1), -source.original[node]

    while excess(source.cost, source.aims):
        if not any(_reduce(source, node) for node in sorted(source.sizes, key=priority)[::-1]):
            break


def excess(cost: Cost, bounds: Cost) -> list[str]:
    return [
        f"{count} {name}"
        for name, count, bound in zip(Cost._fields, cost, bounds, strict=True)
        if count > bound
    ]


def shrink(path: Path, narrows: bool, elements: int | None = None) -> Source:
    """`elements` is what the largest tensor may have, if the problem need not be the cheapest."""
    limits = [LARGEST_SIZE, 2 * LARGEST_SIZE, 8 * LARGEST_SIZE, float("inf")]
    if elements is None:
        source = Source(path, narrows)
    else:
        source, limits = Source(path, narrows, Cost(elements, 4 * elements, 10**6)), limits[-1:]
    if not any(
        source.attempt({node: _halved_to(node.value, limit) for node in source.sizes})
        for limit in limits
    ):
        assert source.error is not None
        raise UsageError(
            f"{path.name} cannot be scaled down, since it does not run on the meta device: "
            + explain(source.error)
        )
    _narrow(source)
    _descend(source)
    return source
