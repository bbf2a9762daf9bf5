"""Inputs by shape, where the shape "ramp" is a small tensor whose answers are easy to work out."""

from random import Random

from benchsys import Input

RAMP = [[[0.1 * i + 0.2 * j + 0.1 * k for k in range(4)] for j in range(2)] for i in range(3)]
Shape = tuple[int, ...] | str


def one_input(shape: Shape) -> list[Input]:
    if isinstance(shape, str):
        return [Input(3, 2, 4, grad=True, values=RAMP)]
    return [Input(*shape, grad=True)]


def draw_shape(rng: Random, least: int = 1) -> dict[str, tuple[int, ...]]:
    leading = [rng.choice([1, 2, 3, 5, 9]) for _ in range(rng.randint(least, 4) - 1)]
    return {"shape": (*leading, rng.randint(1, 70))}
