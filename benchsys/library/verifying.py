"""`verify` and `assert_correct`: the check of a kernel job, on callables and example tensors."""

import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import torch

from benchsys.errors import UsageError
from benchsys.library.arguments import Arguments, keywords_for
from benchsys.library.attempts import Attempts
from benchsys.library.options import Options
from benchsys.library.subject import Subject
from benchsys.library.surroundings import borrowed, for_the_checker
from benchsys.library.verification import Verification, WeakCheckWarning
from benchsys.spec.binding import Function
from benchsys.spec.sampling import derive_seed

_OPTIONS = {option.name for option in fields(Options)}


def verify(
    oracle: Function,
    impl: Function,
    /,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    **named: Any,
) -> Verification:
    """Check `impl` against `oracle`, on the given arguments and on many like them.

    These names are options: seed, backward, contiguous, in_place, reuses_output,
    overwrites_gradient, tf32, rounds, out_dtypes, tolerance, nonfinite, statistics, vary_weights.
    Any other goes to both functions, as do those in `kwargs`. See docs/library.md.
    """
    ours = {name: named.pop(name) for name in _OPTIONS & named.keys()}
    arguments = Arguments(
        oracle, args, keywords_for([oracle, impl], len(args), ours, named, kwargs)
    )
    options = Options(**ours)
    if options.seed is None and (given := os.environ.get("BENCHSYS_SEED", "")):
        if not re.fullmatch(r"-?[0-9]+", given):
            raise UsageError(f"BENCHSYS_SEED must be a whole number: got {given!r}")
        options = replace(options, seed=int(given))
    if options.seed is None:  # so a test that seeds torch always gets the same check
        options = replace(options, seed=derive_seed(torch.get_rng_state().tolist()) % 10**6)
    if not isinstance(options.seed, int):
        raise UsageError(f"seed must be a whole number: got {options.seed!r}")
    with borrowed([oracle, impl], arguments) as around, for_the_checker(around):
        return Attempts(Subject(oracle, impl, arguments, options, around)).run()


def assert_correct(
    oracle: Function,
    impl: Function,
    /,
    *args: Any,
    strict: bool = False,
    kwargs: Mapping[str, Any] | None = None,
    **named: Any,
) -> Verification:
    """Like `verify`, but raise `AssertionError` unless it passes.

    A blind pass gives a `WeakCheckWarning`, and fails if `strict`.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    keywords_for([oracle, impl], len(args), {"strict": strict}, named, kwargs)
    found = verify(oracle, impl, *args, kwargs=kwargs, **named)
    if not found or (found.blind and strict):
        again = f"\n  to repeat it: pass seed={found.seed}" if found else ""
        error = AssertionError(f"{found}{again}")
        vars(error)["benchsys_seed"] = found.seed  # for the pytest plug-in
        raise error
    if found.blind or found.caveats:
        warnings.warn(str(found), WeakCheckWarning, stacklevel=2)
    return found
