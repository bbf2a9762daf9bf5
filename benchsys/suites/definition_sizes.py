"""Small sizes for a definition's axes, which keep its constraints."""

import ast
import re
from dataclasses import replace

from benchsys.suites.definitions import Axes, Definition, Workload, arithmetic

LARGEST_VARIABLE, MOST_ELEMENTS = 32, 1 << 21
OFFSETS = re.compile(r"indptr|cu_seq|offsets")
POOL = re.compile(r"pages|pool|cache|max_seq|max_pos|slots|blocks$|experts")
# A made size, by the first pattern that the axis's name has. Three sequences get four offsets,
# with fewer queries than keys, and the keys fit in the pool.
_MADE = {
    OFFSETS.pattern: 4,
    "batch|seqs": 3,
    "heads": 4,
    "kv|indices": 7,
    POOL.pattern: 8,
    "": 5,
}
_LARGEST_SOUGHT = 1 << 14
_BLOCK, _WIDE, _FACTOR = 128, 512, 8


def made_axes(definition: Definition) -> Axes:
    sizes = {
        name: next(size for pattern, size in _MADE.items() if re.search(pattern, name))
        for name in definition.variables
    }
    return _constrained(definition, sizes)


def small_axes(definition: Definition, workload: Workload) -> Axes:
    sizes = {name: min(size, LARGEST_VARIABLE) for name, size in workload.axes.items()}
    return _constrained(definition, made_axes(definition) | sizes)


def broken_constraints(definition: Definition, variables: Axes) -> list[str]:
    """Of those that are about axes alone."""

    def holds(constraint: str) -> bool:
        try:
            return bool(arithmetic(constraint, definition.completed(variables)))
        except ValueError:
            return True

    return [constraint for constraint in definition.constraints if not holds(constraint)]


def _constrained(definition: Definition, sizes: Axes) -> Axes:
    """One axis at a time moves to the nearest size that breaks fewer constraints."""
    sizes = {name: sizes[name] for name in definition.variables}
    while broken := broken_constraints(definition, sizes):
        named = [name for name in re.findall(r"\w+", " ".join(broken)) if name in sizes]
        steps = (sign * step for step in range(1, _LARGEST_SOUGHT) for sign in (1, -1))
        moves = (
            sizes | {name: sizes[name] + step}
            for step in steps
            for name in dict.fromkeys(named or sizes)
            if sizes[name] + step > 0
        )
        better = (move for move in moves if len(broken_constraints(definition, move)) < len(broken))
        if (moved := next(better, None)) is None:
            break
        sizes = moved
    return sizes


def narrowed(definition: Definition, variables: Axes) -> Definition:
    """With smaller constant axes, if it is still large, and the same numbers in its reference."""
    if definition.elements(definition.completed(variables)) <= MOST_ELEMENTS:
        return definition
    tree = ast.parse(definition.reference)
    literals = [n for n in ast.walk(tree) if isinstance(n, ast.Constant) and type(n.value) is int]
    old = definition.constants
    new = _smaller({*old.values(), _BLOCK})
    constants = {name: new.get(size, size) for name, size in old.items()}
    for name, count in old.items():
        if "blocks" in name and count * _BLOCK in old.values():
            constants[name] = new[count * _BLOCK] // new[_BLOCK]
    if constants == old:
        return definition
    for node in literals:
        node.value = new.get(node.value, node.value)  # type: ignore[arg-type]
    return replace(definition, constants=constants, reference=ast.unparse(tree))


def _smaller(sizes: set[int]) -> dict[int, int]:
    """Wide ones become whole blocks, and one that is twice or thrice another stays so."""
    new = {size: size // _FACTOR for size in sizes if _BLOCK <= size < _WIDE}
    block, wide = new[_BLOCK], dict[int, int]()
    for size in sorted(size for size in sizes if size >= _WIDE):
        ratios = (wide[size // k] * k for k in (2, 3) if size % k == 0 and size // k in wide)
        wide[size] = next(ratios, max(wide.values(), default=block) + block)
    return new | wide
