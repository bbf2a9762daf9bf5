from hypothesis import given
from hypothesis import strategies as st

from benchsys.kinds.kernel.shrink import shrink
from benchsys.spec.case import Case, choices_in
from benchsys.spec.sampling import Draws


def sampler(rng):
    rows = rng.randint(1, 500)
    return {
        "rows": rows,
        "row": rng.randrange(rows),
        "p": rng.uniform(0.5, 1),
        "mode": rng.choice("abc"),
    }


@given(st.integers(0, 2**62))
def test_a_drawn_case_is_rebuilt_from_its_id(seed):
    params = sampler(draws := Draws(seed))
    case = Case(file="f", job="job", choices=tuple(draws.made))
    assert sampler(Draws(choices_in(case.id))) == params


@given(st.integers(0, 2**62), st.integers(1, 40))
def test_shrinking_finds_the_edge_of_a_defect_within_the_samplers_rules(seed, edge):
    def fails(choices):
        params = sampler(draws := Draws(choices))
        assert params["row"] < params["rows"]
        return tuple(draws.made) if params["rows"] >= edge and params["mode"] != "a" else None

    sampler(draws := Draws(seed))
    start = (max(draws.made[0], edge), *draws.made[1:3], 2)
    assert sampler(Draws(shrink(start, fails))) == {"rows": edge, "row": 0, "p": 0.5, "mode": "b"}
