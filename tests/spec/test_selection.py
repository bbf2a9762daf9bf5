import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchsys.errors import UsageError
from benchsys.spec.case import Case
from benchsys.spec.selection import matcher

CASES = [
    Case(file="f", job="conv2d", impl="native", dtype="float16", params={"size": [3, 4]}),
    Case(file="f", job="conv2d", impl="onednn", dtype="bfloat16"),
    Case(file="f", job="relu", impl="triton", dtype="float32", device="cuda", threads=2),
]


@pytest.mark.parametrize(
    ("expression", "selected"),
    [
        ("CONV", [0, 1]),
        ("conv native", [0]),
        ("conv and not bfloat16", [0]),
        ("float16", [0]),
        ("cuda", [2]),
        ("size=3x4 or threads=2", [0, 2]),
        ("not (native or triton)", [1]),
        ("relu or conv and onednn", [1, 2]),
        (CASES[1].id, [1]),
    ],
)
def test_selects(expression, selected):
    assert [i for i, case in enumerate(CASES) if matcher(expression)(case)] == selected


@given(
    st.lists(
        st.sampled_from(["conv", "relu", "and", "or", "not", "(", ")"]), min_size=1, max_size=8
    )
)
def test_an_expression_is_refused_or_its_negation_selects_the_rest(words):
    try:
        matches = matcher(" ".join(words))
    except UsageError as error:
        assert "cannot read -k" in str(error)
    else:
        assert all(matcher(f"not ({' '.join(words)})")(case) != matches(case) for case in CASES)
