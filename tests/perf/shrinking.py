"""Loads a KernelBench problem, with the integers in its source scaled down until it is cheap.

The same rules serve every problem. Counts of layers, heads and groups are capped. Widths that are
written into a class are all divided by one factor. Then the largest size outside the classes is
halved, again and again, for as long as the model runs and that brings it nearer to the aims.
"""

import ast
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves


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


class LeftOut(Exception):
    """Says why a problem cannot be used."""


@dataclass(frozen=True)
class Shrunk:
    names: dict
    """The globals of the problem's file."""
    cost: Cost

    def inputs(self, seed):
        torch.manual_seed(seed)
        return _inputs(self.names)

    def model(self, seed, dtype):
        """A new module. It is not copied, since a module's lambdas would keep the old layers."""
        return _model(self.names, self.inputs(seed)).to(dtype)


def _inputs(names):
    return [torch.as_tensor(x) for x in names["get_inputs"]()]


def _model(names, inputs, counter=None):
    """Runs it once, so that each linear layer takes as many features as now reach it."""
    model = names["Model"](*names["get_init_inputs"]()).eval()
    linear = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)]
    hooks = [layer.register_forward_pre_hook(_refit) for layer in linear]
    if counter or hooks:
        with torch.no_grad(), counter or torch.no_grad():
            model(*inputs)
    for hook in hooks:
        hook.remove()
    return model.requires_grad_(False)


def _refit(layer, arguments):
    if (features := arguments[0].shape[-1]) != layer.in_features:
        with _disable_current_modes():
            layer.in_features = features
            layer.weight = torch.nn.Parameter(layer.weight.new_empty(layer.out_features, features))
            layer.reset_parameters()


class _Counter(TorchDispatchMode):
    """Counts operators on the meta device, where each is slow enough to be worth remembering."""

    def __init__(self, results):
        super().__init__()
        self.results, self.sizes = results, []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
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


class _Products(ast.NodeTransformer):
    """Makes one number of a size that is written as 1024 * 2."""

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.Mult) and _is_integer(node.left) and _is_integer(node.right):
            return ast.copy_location(ast.Constant(node.left.value * node.right.value), node)
        return node


def _is_integer(node):
    return isinstance(node, ast.Constant) and type(node.value) is int


def _integers(node, name=""):
    """Each integer literal, with the name of the variable or argument that it is given to."""
    if _is_integer(node):
        yield node, name
    elif isinstance(node, ast.Assign):
        yield from _integers(node.value, ast.unparse(node.targets[0]))
    elif isinstance(node, ast.arguments):
        for argument, default in zip(node.args[::-1], node.defaults[::-1], strict=False):
            yield from _integers(default, argument.arg)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _integers(child, name if isinstance(node, ast.List | ast.Tuple) else "")


class _Source:
    """A problem's syntax tree, whose literals are changed in place."""

    def __init__(self, path):
        self.path, self.tree, self.results = path, ast.parse(path.read_text()), {}
        self.sizes, self.batches, self.widths = [], [], []
        for statement in self.tree.body:
            in_class = isinstance(statement, ast.ClassDef)
            for node, name in _integers(statement if in_class else _Products().visit(statement)):
                if caps := [cap for pattern, cap in CAPS.items() if re.search(pattern, name)]:
                    node.value = min(node.value, caps[0])
                elif in_class:
                    self.widths += [node] * (node.value >= SMALLEST_WIDTH)
                elif node.value > SMALLEST_SIZE and not re.search(GEOMETRY, name):
                    self.sizes.append(node)
                    self.batches += [node] * ("batch" in name)
        self.original = {node: node.value for node in self.sizes}
        self.shrunk, self.total, self.error = None, None, None

    def attempt(self, changes, useful=lambda cost, total: True):
        """Keeps the new values of these literals if the model runs and they are useful."""
        before, self.error = {node: node.value for node in changes}, None
        for node, value in changes.items():
            node.value = value
        try:
            names, cost, total = self._measure()
            if useful(cost, total):
                self.shrunk, self.total = Shrunk(names, cost), total
                return True
        except Exception as error:
            self.error = error
        for node, value in before.items():
            node.value = value
        return False

    def _measure(self):
        names, counter = {"__name__": self.path.stem}, _Counter(self.results)
        exec(compile(self.tree, self.path, "exec"), names)
        with torch.device("meta"):
            inputs = _inputs(names)
            model = _model(names, inputs, counter)
        sizes = [x.numel() for x in inputs] + counter.sizes
        parameters = sum(p.numel() for p in model.parameters())
        return names, Cost(max(sizes), parameters, len(counter.sizes)), sum(sizes)

    def nearer(self, cost, total):
        """Whether something that is over its aim has fallen by a twentieth."""
        old = self.shrunk.cost
        pairs = zip((total, *cost[1:]), (self.total, *old[1:]), strict=True)
        return any(
            now > aim and after <= 0.95 * before
            for now, aim, (after, before) in zip(old, AIMS, pairs, strict=True)
        )


def _halved_to(size, limit):
    return size if size <= limit else _halved_to(size // 2, limit)


def _narrow(source):
    widths = {node: node.value for node in source.widths}
    for factor, enough in (2, AIMS), (4, AIMS), (8, AIMS), (16, LIMITS):
        if widths and source.shrunk.cost.parameters > enough.parameters:
            source.attempt({node: width // factor for node, width in widths.items()}, source.nearer)


def _reduce(source, node):
    """A size moves alone if the model then runs, or else with its equals, or its divisors."""

    def smallest(size):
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


def _descend(source):
    """The largest size goes first, and a batch counts four times. Ties keep the original order."""

    def priority(node):
        return node.value * (4 if node in source.batches else 1), -source.original[node]

    while _exceeds(source.shrunk.cost, AIMS):
        if not any(_reduce(source, node) for node in sorted(source.sizes, key=priority)[::-1]):
            break


def _exceeds(cost, bounds):
    return [
        f"{count} {name}"
        for name, count, bound in zip(Cost._fields, cost, bounds, strict=True)
        if count > bound
    ]


def shrink(path):
    source = _Source(Path(path))
    if not any(
        source.attempt({node: _halved_to(node.value, limit) for node in source.sizes})
        for limit in (LARGEST_SIZE, 2 * LARGEST_SIZE, 8 * LARGEST_SIZE, float("inf"))
    ):
        raise LeftOut(f"it does not run on the meta device: {source.error!r:.100}")
    _narrow(source)
    _descend(source)
    if excess := _exceeds(source.shrunk.cost, LIMITS):
        raise LeftOut(f"it still has {' and '.join(excess)}")
    model, inputs = source.shrunk.model(0, torch.float32), source.shrunk.inputs(0)
    first, second = (model(*(x.clone() for x in inputs)) for _ in range(2))
    if not torch.is_tensor(first):
        raise LeftOut("it does not return one tensor")
    if not torch.allclose(first, second, rtol=0, atol=0, equal_nan=True):
        raise LeftOut("it draws random numbers")
    return source.shrunk
