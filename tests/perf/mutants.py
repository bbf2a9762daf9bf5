"""A shrunk KernelBench problem as a kernel job, with sound implementations and mutants of them.

A mutation takes a new module, which it may change, and returns the function to check.
"""

from functools import partial
from itertools import islice

import torch
from torch.overrides import TorchFunctionMode

from benchsys import Input, kernel

SOUND = ("eager", "fused")
ATTEMPTS = 6
"""How many axes, weights, constants or biases are tried for one that has an effect."""


def _gain(factor, module):
    def scaled(*xs):
        y = module(*xs)
        return (y.double() * factor).to(y.dtype)

    return scaled


def _dropped_tail(axis, module):
    def dropped(x, *others):
        x = x.clone()
        x.select(axis, -1).zero_()
        return module(x, *others)

    return dropped


def _rolled_output(axis, module):
    return lambda *xs: module(*xs).roll(1, axis)


def _rolled_input(module):
    return lambda x, *others: module(x.roll(1, -1), *others)


def _scaled_parameter(name, factor, module):
    module.get_parameter(name).mul_(factor)
    return module


def _scaled_attribute(layer, name, module):
    vars(module.get_submodule(layer))[name] *= 1.1
    return module


def _mutations(module, x, y):
    """Each mutant's possible mutations, of which the first that has an effect is taken."""
    parameters = [name for name, values in module.named_parameters() if values.any()]
    return {
        "gain_2": [partial(_gain, 1.02)] * y.is_floating_point(),
        "gain_10": [partial(_gain, 1.1)] * y.is_floating_point(),
        "dropped_tail": [partial(_dropped_tail, axis) for axis in reversed(range(x.dim()))],
        "shifted_index": [
            *(partial(_rolled_output, axis) for axis in reversed(range(y.dim()))),
            _rolled_input,
        ],
        "wrong_weight": [
            partial(_scaled_parameter, name, 1.1) for name in parameters if "bias" not in name
        ],
        "wrong_constant": [
            partial(_scaled_attribute, path, name)
            for path, layer in module.named_modules()
            for name, value in vars(layer).items()
            if isinstance(value, float) and value
        ],
        "missing_bias": [
            partial(_scaled_parameter, name, 0) for name in reversed(parameters) if "bias" in name
        ],
    }


MUTANTS = tuple(_mutations(torch.nn.Identity(), torch.ones(1), torch.ones(1)))


def cast(tensors, dtype):
    return [x.to(dtype if x.is_floating_point() else x.dtype, copy=True) for x in tensors]


class _Widening(TorchFunctionMode):
    """Runs in float32, and rounds once, what PyTorch lacks for the dtype on a CPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        try:
            return function(*args, **kwargs or {})
        except NotImplementedError:
            wide = [cast([x], torch.float32)[0] if torch.is_tensor(x) else x for x in args]
            return function(*wide, **kwargs or {}).to(args[0].dtype)


def stock(shrunk, dtype, seed):
    """A new module that runs in the dtype."""
    module = shrunk.model(seed, dtype)
    forward = module.forward

    def widening(*xs):
        with _Widening():
            return forward(*xs)

    try:
        module(*cast(shrunk.inputs(seed), dtype))
    except NotImplementedError:
        module.forward = widening
    return module


def _normal(examples, scale=1.0, positive=False):
    def drawn(x):
        values = scale * torch.randn_like(x)
        return values.abs() if positive else values

    return [drawn(x) if x.is_floating_point() else x for x in examples]


def _described(x, positive):
    if x.is_floating_point():
        return Input(*x.shape, positive=positive)
    return Input(*x.shape, values=x, dtype=x.dtype)


def _needs_contiguous(module, xs):
    """As a module does that calls `view` on its input."""
    try:
        module(*(x.transpose(0, -1).contiguous().transpose(0, -1) for x in xs))
    except RuntimeError:
        return True
    return False


def _same(actual, expected):
    """Whether they differ by no more than float64's rounding could explain."""
    actual, expected = (y.double().nan_to_num(0, 0, 0) for y in (actual, expected))
    return bool((actual - expected).abs().max() <= 1e-11 * expected.abs().max())


def _of_tensors(function):
    """A plain function, so that benchsys reads no parameters from a module's signature."""
    return lambda *xs: function(*xs)


def _fused(module, dtype):
    return lambda *xs: cast([module(*cast(xs, torch.float32))], dtype)[0]


def job_of(shrunk, dtype, seed=1, impls=SOUND + MUTANTS):
    """The job, and a dict that says why it lacks a mutant: `inapplicable` or `equivalent`."""

    precision = getattr(torch, dtype)
    eager = partial(stock, shrunk, precision, seed)

    def widened(to):
        return shrunk.model(seed, precision).to(to)

    oracle, own = widened(torch.float64), cast(shrunk.inputs(seed), torch.float64)
    positive = bool(oracle(*_normal(own)).isnan().any())
    varied = [own, *(_normal(own, scale, positive) for scale in (1, 64, 1 / 512))]
    expected = [oracle(*cast(xs, torch.float64)) for xs in varied]

    def has_effect(mutation):
        mutant = mutation(widened(torch.float64))
        pairs = zip(varied, expected, strict=True)
        return not all(_same(mutant(*cast(xs, torch.float64)), y) for xs, y in pairs)

    inputs = [_described(x, positive) for x in own]
    job = kernel(name="problem", inputs=inputs, dtypes=[dtype])(_of_tensors(oracle))
    mutations, absent = _mutations(oracle, own[0], expected[0]), {}
    impl = partial(job.impl, contiguous=_needs_contiguous(oracle, cast(own, torch.float64)))
    for name in impls:
        if name == "eager":
            impl(name)(_of_tensors(eager()))
        elif name == "fused":
            impl(name)(_fused(widened(torch.float32), precision))
        elif mutation := next(filter(has_effect, islice(mutations[name], ATTEMPTS)), None):
            impl(name)(_of_tensors(mutation(eager())))
        else:
            absent[name] = "equivalent" if mutations[name] else "inapplicable"
    return job, absent
