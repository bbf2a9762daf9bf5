"""Two callables and their example arguments, in the checker's terms."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from benchsys.check import probes
from benchsys.check.candidate import Candidate
from benchsys.check.float8 import HOLDERS
from benchsys.check.made import with_made_dtypes
from benchsys.check.modules import as_input, varied, with_weights
from benchsys.check.outputs import named
from benchsys.check.problem import Problem
from benchsys.errors import UsageError
from benchsys.library.arguments import Arguments, copies_of, copy_of
from benchsys.library.closures import held_by
from benchsys.library.domains import kept
from benchsys.library.first_run import FirstRun, first_run
from benchsys.library.options import Options
from benchsys.library.surroundings import Surroundings, eagerly
from benchsys.library.weights import Weight, module_oracle, weights_used
from benchsys.spec import check_options
from benchsys.spec.binding import Function, parameters
from benchsys.spec.inputs import Input, with_integers


class Subject:
    """In its `problem`, every example keeps its given values."""

    def __init__(
        self,
        oracle: Function,
        impl: Function,
        arguments: Arguments,
        options: Options,
        around: Surroundings,
    ) -> None:
        self.options, self.around = options, around
        self.notes, self.caveats, self.blind = list[str](), list[str](), list[str]()
        self.returned: Any = None
        """By the implementation's last call."""
        examples = arguments.examples(around.device)
        if not examples:
            raise UsageError("give at least one dense tensor, or an Input, as an argument")
        self.trained = any(
            x.requires_grad if isinstance(x, Tensor) else x.grad for x in examples.values()
        )
        """Whether any argument asks for a gradient."""
        tensors = {name: x for name, x in examples.items() if isinstance(x, Tensor)}
        self.examples = copies_of(tensors, functools.partial(copy_of, device="cpu"))
        constants = {n: x for n, x in arguments.tensors.items() if n not in examples}
        arguments.leaves |= copies_of(constants, copy_of)
        self.notes += [f"{name} was passed as it is, in every call" for name in constants]
        others = [x for x in arguments.leaves.values() if not isinstance(x, Tensor | Input)]
        self._held, self._theirs = held_by(oracle, *others), held_by(impl, *others)
        self._observes = (
            any(p.name == "observed" for p in parameters(oracle))
            and "observed" not in arguments.leaves
        )
        self._oracle = eagerly(arguments.taking(oracle, [*examples]))
        self._impl = around.as_in_caller(arguments.taking(impl, [*examples]))
        self._weights: list[Weight] = []
        self._numbers = False
        problem = self._declared(examples)
        self.problem = self._with_options(problem if self._observes else self._as_it_ran(problem))

    def _declared(self, examples: dict[str, Tensor | Input]) -> Problem:
        inputs = with_integers(
            [
                x
                if isinstance(x, Input)
                else kept(self.examples[n]).input.with_grad(
                    x.requires_grad and x.dtype not in HOLDERS
                )
                for n, x in examples.items()
            ]
        )
        dtypes = [getattr(torch, item.dtype) for item in inputs if item.dtype and item.shape]
        dtype = _case_dtype(dtypes) or _case_dtype(
            [x.dtype for x in (*self.examples.values(), *self._held.all_tensors())]
        )
        problem = Problem(
            _observing(self._oracle) if self._observes else self._oracle,
            inputs,
            dtype or torch.float32,
            self.options.seed or 0,
            device=self.around.device,
            given_names=tuple(examples),
            owns_process=False,
        )
        drawn = probes.draw(problem, "normal").inputs
        given = tuple(self.examples.get(name, x) for name, x in zip(examples, drawn, strict=True))
        return replace(with_made_dtypes(problem, drawn), given=given)

    def _as_it_ran(self, problem: Problem) -> Problem:
        around, pairs = self.around, zip(problem.given, problem.inputs, strict=True)
        copies = (around.device.put(x, copy=True).requires_grad_(i.grad).clone() for x, i in pairs)
        run = first_run(around.as_in_caller(self._oracle), [*copies])
        changed = {id(x) for x in around.saved.restore_values()}
        for name, x in self._held.tensors:
            if id(x) in changed:
                raise UsageError(
                    f"the oracle writes to {name or 'a tensor'}, which it holds: "
                    "pass that as an argument"
                )
        self._numbers = None in run.out_dtypes
        problem = self._with_weights(problem, run, changed)
        if not run.differentiable:
            problem = replace(problem, inputs=tuple(i.with_grad(False) for i in problem.inputs))
        if around.autocast in run.dtypes:
            self.notes.append(f"under autocast, every step may round to {around.autocast}")
            problem = self._under_autocast(problem, run, around.autocast)
        return replace(problem, out_dtypes=run.out_dtypes)

    def _with_weights(self, problem: Problem, run: FirstRun, changed: set[int]) -> Problem:
        self._weights = weights = weights_used(self._held, run.used, self._theirs, problem.names)
        wanted = (
            self.options.backward if self.options.backward is not None else self.around.grad_enabled
        )
        unchecked = [w.name for w in weights if not w.own and w.place.tensor.requires_grad]
        unchecked += [n for n, x in self._held.tensors if id(x) in run.used and x.requires_grad]
        if unchecked and wanted and (self.trained or self.options.backward):
            self.caveats.append(
                f"the gradients of {_listed(unchecked)} were not checked: "
                "pass them as arguments, or use modules with the same weights"
            )
        lost = [w.name for w in weights if not w.own and id(w.place.tensor) in changed]
        if lost:
            self.caveats.append(
                f"{_listed(lost)} were not checked: no buffer of the implementation matches"
            )
        if not weights:
            return problem
        if missing := [w.name for w in weights if not w.own]:
            self.notes.append(
                f"the implementation has no weights with the values of {_listed(missing)}"
            )
        values = [*self._values_of_weights(complete=not missing)]
        inputs = (
            as_input(
                x,
                bool(
                    wanted and w.own and w.own.tensor.requires_grad and w.place.tensor.requires_grad
                ),
            )
            for w, x in zip(weights, values, strict=True)
        )
        count = len(problem.inputs)
        self._module = oracle = module_oracle(self._oracle, count, self._held, weights)
        private = {count + i for i, w in enumerate(weights) if w.name in lost}

        def call(*xs: Tensor) -> Any:
            return oracle(*(x.clone() if i in private else x for i, x in enumerate(xs)))

        return replace(
            problem,
            oracle=call,
            inputs=(*problem.inputs, *inputs),
            given=(*problem.given, *values),
            given_names=(*problem.names, *(w.name for w in weights)),
        )

    def _values_of_weights(self, complete: bool) -> Iterator[Tensor]:
        """Constant ones are varied, unless the implementation may have folded them into others."""
        constant = [
            w.name for w in self._weights if w.place.hides_faults and w.place.tensor.numel() > 1
        ]
        vary = complete and self.options.vary_weights
        if constant and vary:
            self.notes.append(
                f"{_listed(constant)} had one value throughout, and got others for the check "
                "(vary_weights=False if the implementation keeps a copy)"
            )
        elif constant:
            self.blind.append(
                f"a fault in the use of {_listed(constant)} may pass, "
                "because all their elements are equal: give them random values"
            )
        torch.default_generator.manual_seed(self.options.seed or 0)
        for weight in self._weights:
            x = weight.place.tensor.detach()
            if vary and weight.own and weight.name in constant:
                x = varied(x).to(x.dtype)
                with torch.inference_mode(weight.own.tensor.is_inference()):
                    weight.own.tensor.data.copy_(x)
            yield x.to("cpu", memory_format=torch.contiguous_format, copy=True)

    def _under_autocast(self, problem: Problem, run: FirstRun, dtype: torch.dtype) -> Problem:
        """Autocast leaves float64 alone, so the oracle's inputs are cast for it."""
        oracle, count = problem.oracle, len(problem.inputs) - len(self._weights)
        state = run.written | {count + i for i, w in enumerate(self._weights) if w.place.is_buffer}
        wide = {
            i for i, item in enumerate(problem.inputs) if problem.dtype_of(item) is torch.float32
        } - state
        inputs = tuple(item.replaced(dtype=problem.dtype_of(item)) for item in problem.inputs)

        def call(*xs: Tensor) -> Any:
            return oracle(*(x.to(dtype) if i in wide else x for i, x in enumerate(xs)))

        return replace(problem, oracle=call, inputs=inputs, dtype=dtype)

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

    def candidate(self, backward: bool) -> Candidate:
        options = self.options
        candidate = Candidate(
            self._call,
            self.around.device,
            backward=backward,
            contiguous=options.contiguous,
            reuses_output=options.reuses_output,
            in_place=check_options.changeable(options.in_place),
            overwrites_gradient=options.overwrites_gradient,
            tf32=options.tf32,
        )
        if not self._weights:
            return candidate
        own = {weight.key: weight.own for weight in self._weights if weight.own}
        return with_weights(candidate, self._module, lambda: (self._call, own))

    def _call(self, *tensors: Tensor) -> Any:
        self.returned = None
        self.returned = self._impl(*tensors)
        return (
            tree_map_only((float, int), self._as_tensor, self.returned)
            if self._numbers
            else self.returned
        )

    def _as_tensor(self, number: float) -> Tensor:
        dtype = self.problem.dtype if isinstance(number, float) else None
        return self.around.device.put(torch.tensor(number, dtype=dtype))

    def outputs(self) -> list[Tensor]:
        """Of the implementation's last call."""
        return [y for y in named(self.returned).values() if isinstance(y, Tensor)]


def _observing(oracle: Function) -> Function:
    return lambda *tensors, observed: oracle(*tensors, observed=observed)


def _case_dtype(dtypes: Sequence[torch.dtype]) -> torch.dtype | None:
    """The coarsest. Nothing is computed in float8, so bfloat16 stands for that, as in a job."""
    floats = (torch.bfloat16 if d in HOLDERS else d for d in dtypes if d.is_floating_point)
    return max(floats, key=lambda dtype: torch.finfo(dtype).eps, default=None)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if names[4:] else "")
