from hypothesis import given
from hypothesis import strategies as st

from benchsys.report.table import table
from benchsys.spec.case import Case
from benchsys.spec.result import Result, Status


@given(st.floats(1e-8, 99), st.floats(1e-6, 9e5), st.floats(0.01, 99), st.integers(0, 10**15))
def test_a_row_fits_80_columns_whatever_its_figures(seconds, gflops, speedup, memory):
    metrics = {"seconds": seconds, "backward_seconds": seconds, "gflops": gflops}
    metrics |= {"speedup": speedup, "peak_memory_bytes": memory}
    case = Case(file="f", job="job", impl="channels_last_", baseline="native", dtype="float32")
    intervals = {"speedup": (speedup / 1.2, speedup * 1.2)}
    lines = list(table([Result(case, Status.IMPRECISE, "", metrics, intervals)], timed=True))
    assert "FLOP/s" in lines[3].plain
    assert max(map(len, lines)) <= 80
