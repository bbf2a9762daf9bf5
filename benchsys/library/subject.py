"""Two callables and their example arguments, in the checker's terms."""

import contextlib
import functools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from benchsys.check import probes
from benchsys.check.candidate import Candidate
from benchsys.check.float8 import HOLDERS, roundable
from benchsys.check.made import with_made_dtypes
from benchsys.check.outputs import comparable, named
from benchsys.check.problem import Problem
from benchsys.errors import UsageError
from benchsys.library.arguments import Arguments
from benchsys.library.closures import Held, held_by
from benchsys.library.first_run import first_run, repeats_itself
from benchsys.library.options import Options
from benchsys.library.surroundings import Surroundings, eagerly
from benchsys.library.tensors import copies_of, copy_of
from benchsys.library.verification import Remarks
from benchsys.library.weights import Weights
from benchsys.spec import check_options
from benchsys.spec.binding import Function, parameters
from benchsys.spec.inputs import Input, with_integers
from benchsys.spec.phrases import listed


class Subject:
    def __init__(
        self,
        oracle: Function,
        impl: Function,
        arguments: Arguments,
        options: Options,
        around: Surroundings,
    ) -> None:
        self.options, self.around, self.remarks = options, around, Remarks()
        self.returned: Any = None
        """By the implementation's last call."""
        if not (drawn := arguments.examples(around.device)):
            raise UsageError("give at least one dense tensor, or an Input, as an argument")
        tensors = {name: x for name, x in drawn.items() if isinstance(x, Tensor)}
        self.examples = copies_of(tensors, _on_host)
        constants = {name: x for name, x in arguments.tensors.items() if name not in drawn}
        arguments.leaves |= copies_of(constants, copy_of)
        self.remarks.notes += [f"{name} was passed as it is, in every call" for name in constants]
        self._held = held_by(oracle, *arguments.objects)
        self._theirs = functools.partial(held_by, impl, *arguments.objects)
        self._impl = around.as_in_caller(arguments.taking(impl, [*drawn]))
        self._weights: Weights | None = None
        self._gives_numbers, self._state = False, arguments.state
        self._as_given: Problem | None = None
        problem = self._declared(eagerly(arguments.taking(oracle, [*drawn])), drawn)
        self.trained = bool(problem.differentiated)
        """Whether any argument asks for a gradient."""
        if "observed" in {p.name for p in parameters(oracle)} - arguments.leaves.keys():
            problem = replace(problem, oracle=_observing(problem.oracle))
        else:
            problem = self._as_it_ran(problem)
        self.problem = self._with_options(problem)
        """In it, every example keeps its given values."""

    def _declared(self, oracle: Function, drawn: Mapping[str, Tensor | Input]) -> Problem:
        def declared(name: str, x: Tensor) -> Input:
            grad = x.requires_grad and x.dtype not in HOLDERS
            return Input(*x.shape, dtype=x.dtype, grad=grad, values=self.examples[name])

        inputs = with_integers(
            [x if isinstance(x, Input) else declared(n, x) for n, x in drawn.items()]
        )
        typed = [(item.shape, getattr(torch, item.dtype)) for item in inputs if item.dtype]
        dtype = (
            _coarsest(dtype for shape, dtype in typed if shape)
            or _coarsest(x.dtype for x in (*self.examples.values(), *self._held.all_tensors()))
            or torch.float32
        )
        problem = Problem(
            oracle,
            inputs,
            dtype,
            self.options.seed or 0,
            device=self.around.device,
            given_names=tuple(drawn),
            owns_process=False,
        )
        values = probes.draw(problem, "normal").inputs
        given = tuple(self.examples.get(name, x) for name, x in zip(drawn, values, strict=True))
        return replace(with_made_dtypes(problem, values), given=given)

    def _as_it_ran(self, problem: Problem) -> Problem:
        around, options = self.around, self.options
        # Weights that were made in inference mode refuse to be part of a graph.
        frozen = any(x.is_inference() and x.requires_grad for x in self._held.all_tensors())
        run_plainly = functools.partial(first_run, problem, around, not frozen)
        run = run_plainly(problem.oracle)
        for name, x in self._held.tensors:
            if id(x) in run.changed:
                raise UsageError(
                    f"the oracle writes to {name or 'a tensor'}: pass that as an argument"
                )
        if stored := sorted(self._state.changed):
            self.remarks.caveats.append(f"what it stores in {listed(stored)} was not checked")
        self._gives_numbers = None in run.out_dtypes
        self._as_given = problem
        self._weights = Weights(problem, self._held, self._theirs(), run, run_plainly)
        trained = around.grad_enabled if options.backward is None else options.backward
        later = functools.partial(self._held_after_a_call, problem.given)
        problem = self._weights.as_inputs(trained, options.vary_weights, later, self.remarks)
        if problem.differentiated and not run.differentiable:
            floats = any(dtype and dtype.is_floating_point for dtype in run.out_dtypes)
            remarks = self.remarks.caveats if floats and trained else self.remarks.notes
            remarks.append("gradients were not checked, since the oracle gives none")
            problem = without_gradients(problem)
        if around.autocast and around.autocast in run.dtypes:
            self.remarks.notes.append(f"under autocast, any step may round to {around.autocast}")
            problem = _cast(problem, around.autocast, {*run.written, *self._weights.buffers()})
        return replace(problem, out_dtypes=run.out_dtypes)

    def require_repeatable(self) -> None:
        """No implementation can agree with an oracle that does not agree with itself."""
        if self._as_given and not repeats_itself(self._as_given, self.around):
            raise UsageError(
                "the oracle gives other results when it is called again: if it holds a cache or "
                "other state, pass that as an argument, and let it return no uninitialised memory"
            )

    def _held_after_a_call(self, given: Iterable[Tensor]) -> Held:
        """What it packs on first use is then made from the caller's weights, and from no others."""
        with contextlib.suppress(Exception):  # the check will report it
            eagerly(self._impl)(*(self.around.device.put(x, copy=True) for x in given))
        self.around.saved.restore_values()
        return self._theirs()

    def _with_options(self, problem: Problem) -> Problem:
        options, dtype = self.options, str(problem.dtype).removeprefix("torch.")
        return replace(
            problem.rounding(check_options.formats(options.rounds, "verify")),
            out_dtypes=options.out_dtypes or problem.out_dtypes,
            tolerance=check_options.pinned_tolerance(options.tolerance, dtype, "verify"),
            nonfinite=check_options.nonfinite_values(options.nonfinite, "verify"),
            statistics=options.statistics,
            given=problem.given if self.examples else (),
        )

    def candidate(self) -> Candidate:
        options = self.options
        candidate = Candidate(
            self._call,
            self.around.device,
            contiguous=options.contiguous,
            reuses_output=options.reuses_output,
            in_place=check_options.changeable(options.in_place),
            overwrites_gradient=options.overwrites_gradient,
            tf32=options.tf32,
        )
        return self._weights.lent_to(candidate) if self._weights else candidate

    def _call(self, *tensors: Tensor) -> Any:
        self.returned = None
        self.returned = self._impl(*tensors)
        if self._gives_numbers:
            self.returned = tree_map_only((float, int), self._as_tensor, self.returned)
        return self.returned

    def _as_tensor(self, number: float) -> Tensor:
        dtype = self.problem.dtype if isinstance(number, float) else None
        return self.around.device.put(torch.tensor(number, dtype=dtype))

    def outputs(self) -> list[Tensor]:
        """Of the implementation's last call."""
        return [comparable(y) for y in named(self.returned).values() if isinstance(y, Tensor)]


def without_gradients(problem: Problem) -> Problem:
    return replace(problem, inputs=tuple(item.with_grad(False) for item in problem.inputs))


def _on_host(example: Tensor) -> Tensor:
    """A NaN that no operator makes is what `torch.empty` found in memory, and becomes 0."""
    x = copy_of(example, "cpu")
    if roundable(x) and (nan := x.isnan()).any():
        bits = getattr(torch, f"int{8 * x.itemsize}")
        stray = nan & (x.abs().view(bits) != x.new_tensor(torch.nan).view(bits))
        return x.masked_fill(stray, 0.0) if stray.any() else x
    return x


def _observing(oracle: Function) -> Function:
    return lambda *tensors, observed: oracle(*tensors, observed=observed)


def _cast(problem: Problem, dtype: torch.dtype, state: set[int]) -> Problem:
    """Autocast leaves float64 alone, so the oracle's float32 inputs are cast for it."""
    inputs = tuple(item.replaced(dtype=problem.dtype_of(item)) for item in problem.inputs)
    wide = {i for i, item in enumerate(inputs) if item.dtype == "float32"} - state

    def oracle(*tensors: Tensor) -> Any:
        return problem.oracle(*(x.to(dtype) if i in wide else x for i, x in enumerate(tensors)))

    return replace(problem, oracle=oracle, inputs=inputs, dtype=dtype)


def _coarsest(dtypes: Iterable[torch.dtype]) -> torch.dtype | None:
    """Nothing is computed in float8, so bfloat16 stands for that, as in a job."""
    floats = (torch.bfloat16 if d in HOLDERS else d for d in dtypes if d.is_floating_point)
    return max(floats, key=lambda dtype: torch.finfo(dtype).eps, default=None)
