"""The same random data for both sides of a comparison, in benchmarks that make their own."""

import random
import sys

_SEEDERS = {"numpy.random": "seed", "torch": "manual_seed"}
_SEED = 0  # not the run's: other data each night would be noise in the history


def seed_generators() -> None:
    random.seed(_SEED)
    for module in _SEEDERS.keys() & sys.modules.keys():
        seed_module(module)


def seed_module(name: str) -> None:
    """Its global generator, if it has one."""
    if name in _SEEDERS:
        getattr(sys.modules[name], _SEEDERS[name])(_SEED)
