import json

import benchsys

SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}


def one_iteration(output):
    (row,) = json.loads(output.stdout)["benchmarks"]
    assert not row.get("error_occurred"), row["error_message"]
    unit = SECONDS[row["time_unit"]]
    return {"seconds": row["real_time"] * unit, "cpu_seconds": row["cpu_time"] * unit}


benchsys.command(
    "build/containers --benchmark_filter=^{case}$"
    " --benchmark_format=json --benchmark_min_time=0.05",
    grid={"case": ["BM_Insert/1024", "BM_Find/1024"]},
    metrics=[benchsys.Reported("seconds"), benchsys.Reported("cpu_seconds")],
    parse=one_iteration,
)
