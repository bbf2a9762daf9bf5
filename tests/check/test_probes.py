import torch
from hypothesis import given
from hypothesis import strategies as st

from benchsys import Input
from benchsys.check.probes import KINDS, draw
from benchsys.check.problem import Problem

SHAPES = st.lists(st.integers(0, 9), max_size=3)
DTYPES = st.sampled_from(["float32", "bfloat16", "float16"])


def inputs(items, kind, dtype="float32", seed=0):
    return draw(Problem(lambda *xs: xs, tuple(items), getattr(torch, dtype), seed), kind).inputs


@given(SHAPES, st.sampled_from(KINDS), DTYPES, st.floats(-3, 3), st.floats(0.1, 5))
def test_every_kind_stays_within_the_declared_domain(shape, kind, dtype, low, width):
    domains = [{"positive": True}, {"range": (low, low + width)}, {"indices": 7}, {"mask": True}]
    positive, ranged, indices, mask = drawn = inputs(
        [Input(*shape, **d) for d in domains], kind, dtype
    )
    assert all(list(x.shape) == shape for x in drawn)
    assert positive.dtype == ranged.dtype == getattr(torch, dtype)
    assert ((positive > 0) & positive.isfinite()).all()
    assert ((ranged.double() >= low) & (ranged.double() <= low + width)).all()
    assert ((indices >= 0) & (indices < 7)).all()
    assert (indices.dtype, mask.dtype) == (torch.int64, torch.bool)


@given(st.sampled_from(KINDS), st.integers(0, 2**63 - 2))
def test_the_seed_alone_decides_the_inputs(kind, seed):
    first, again, other = (inputs([Input(8, 40)], kind, seed=s)[0] for s in (seed, seed, seed + 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
