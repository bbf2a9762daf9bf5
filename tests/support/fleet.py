"""The store of a cluster with CPU and GPU nodes, written as its sweeps and comparisons would be.

Its names are as long as real ones get, and it has something for every page.
"""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from benchsys.revisions.git import Repository
from benchsys.settings import find_project
from benchsys.spec.case import Case
from benchsys.spec.comparison import Row, Verdict
from benchsys.spec.diagnosis import Diagnosis, Trial
from benchsys.spec.metrics import Direction, plain_spec
from benchsys.spec.result import Attempt, Result, Status
from benchsys.spec.roofline import Bandwidth, Limits, LimitsKey, Place
from benchsys.store import alerts, calibrations, comparisons
from benchsys.tracking.detection import detect

from support.comparisons import comparison
from support.dashboard import client_for, record
from support.grids import ROUNDS, grid, with_metric
from support.histories import history
from support.profiled import explanation

XEON, H100 = "Intel(R) Xeon(R) Platinum 8480C CPU @ 2.00GHz", "NVIDIA H100 80GB HBM3"
JOB = "scaled_dot_product_attention_with_grouped_queries_and_a_sliding_window"
IMPL = "triton_persistent_warp_specialised_split_k_autotuned_v2"
SCORE = "word_error_rate_on_the_long_form_evaluation_split"
CPUS = "bench-cpu-01.rack-17.eu-west.example.invalid", "bench-cpu-02"
GPU = "bench-gpu-01.rack-03.eu-west.example.invalid"
WRONG = "output: 93 of 1,024 elements are off; worst at [0,5]: got 0.5, expected 1 ± 2.1e-14"
NIGHTS, UPGRADE, STEP = 16, 9, 10
FIRST, LAST, RUNNING, IMPORT = 1, NIGHTS, NIGHTS + 1, NIGHTS + 3


def nodes(driver="560.35.03"):
    packages = {"torch": "2.13.0.dev20260401+cu129", "python": "3.12.8", "mkl": "2025.2"}
    host = {"cpu": XEON, "cores": 112, "memory_bytes": 2**40, "gpus": [], "packages": packages}
    cards = [{"id": f"GPU-{n:032x}", "name": H100, "device": "cuda"} for n in range(8)]
    packages = packages | {"cuda": "12.9", "nvidia-driver": driver, "triton": "3.6.0"}
    return dict.fromkeys(CPUS, host) | {GPU: host | {"gpus": cards, "packages": packages}}


def _timed(result, sampled, single):
    for name, value in sampled.items():
        result = with_metric(result, name, value, ROUNDS)
    return replace(result, metrics=result.metrics | single)


def kernel(impl, length, device="cuda", factor=1.0, node=GPU):
    """On a card a call also has the time that its caller waits."""
    on_card, speedup = device == "cuda", (1.0 if impl == "stock" else 2.5 / factor)
    params = {"sequence_length": length, "layout": "batch_heads_sequence_features"}
    about = {"job": JOB, "impl": impl, "baseline": "stock", "params": params, "dtype": "bfloat16"}
    timer = "cuda-events" if on_card else "wall"
    case = Case(file="jobs/attention.py", device=device, timer=timer, shapes=[[length]], **about)
    seconds, flops = (1e-7 if on_card else 1e-5) * length / speedup, 2e7 * length
    times = {"seconds": seconds, "backward_seconds": 2 * seconds, "control_seconds": 1e-3}
    times |= {} if impl == "stock" else {"speedup": speedup, "backward_speedup": speedup}
    if on_card:
        times |= {"end_to_end_seconds": seconds + 2e-5, "backward_end_to_end_seconds": 3 * seconds}
    single = {"speedup": 1.0} if impl == "stock" else {}
    single |= {"gflops": flops / seconds / 1e9, "gbytes_per_second": 1e-4 * length / seconds}
    single |= {"peak_memory_bytes": 4096.0 * length, "backward_peak_memory_bytes": 2e4 * length}
    single |= {"error": 2.1e-3, "gradient_error": 3.3e-3, "error_sigmas": 1.2}
    place = Place(flops, 1e5 * length, seconds, "bfloat16", 8e14, 3e12, flagged=length > 4096)
    result = Result(
        case,
        Status.PASS,
        roofline={"seconds": place},
        ran=("aten::_scaled_dot_product_flash_attention",),
        power={"output": 0.004},
        hardware=H100 if on_card else XEON,
        node=node,
        seed=1,
    )
    return _timed(result, times, single)


def model(impl, factor):
    case = Case(file="jobs/speech.py", job="speech_recognition", kind="model", impl=impl)
    case = replace(case, device="cuda", timer="cuda-events", baseline="reference")
    case = replace(case, params={"batch_size": 64}, directions=((SCORE, "lower"),))
    single = {"accuracy": 0.9312, "loss": 0.2143, SCORE: -104.5 * factor, "samples": 50_000}
    single |= {"samples_per_second": 123_456 / factor, "peak_memory_bytes": 61e9}
    single |= {"cold_compile_seconds": 131, "graph_breaks": 2} if impl == IMPL else {}
    result = Result(case, Status.PASS, hardware=H100, node=GPU, seed=1)
    return _timed(result, {"seconds": 5e-4 * factor, "speedup": 1 / factor}, single)


def failed(result, status, message, **fields):
    kept = {"hardware": result.hardware, "node": result.node, "seed": 1}
    return Result(result.case, Status(status), message, **kept, **fields)


def sweep(night, noise):
    factor = noise * (3 if night >= STEP else 1)
    lengths = 128, 1024, 8192
    results = [kernel(i, n, factor=factor) for n in lengths for i in ("stock", IMPL)]
    results += [kernel(impl, 128, "cpu", noise, CPUS[night % 2]) for impl in ("stock", IMPL)]
    results += [model("reference", 1.0), model(IMPL, noise)]
    fragile = kernel("fragile", 128, "cpu", noise, CPUS[0])
    attempts = tuple(Attempt(node, Status.WRONG, WRONG) for node in CPUS)
    results += [failed(fragile, "wrong", WRONG, attempts=attempts) if night > STEP else fragile]
    log = f"  File /opt/{'site-packages/' * 12}kernels.py, line 3\n"
    crash = "CUDA error: an illegal memory access was encountered"
    results += [failed(kernel("cutlass", 8192), "crash", crash, log=log)]
    return [*results, failed(kernel("flash", 128), "skipped", f"it needs {JOB}")]


def crowded():
    """A job with many implementations, sizes and kinds of failure, for plots that lack room."""
    times = {f"{IMPL}_{n}": lambda rows, n=n: 1e-6 * (rows + 30 * n) for n in range(8)}
    sizes = {"rows": [2**n for n in range(4, 22, 3)]}
    results = grid(times, sizes, job="copy", hardware=XEON)
    for place, status in enumerate(("wrong", "error", "crash", "timeout", "skipped"), 9):
        results[place] = failed(results[place], status, "it gave up")
    return results


def _imported():
    """Another tool's result has units of its own."""
    result = Result(Case(file="", job=JOB, kind="imported"), Status.PASS, hardware=XEON)
    spec = plain_spec("completed_requests_per_second_and_replica", Direction.HIGHER)
    return replace(with_metric(result, SCORE, 834.0, ROUNDS), specs={SCORE: spec})


def _compared():
    base, head = (kernel(IMPL, 1024, factor=factor) for factor in (1, 3))
    fine = kernel("fragile", 128, "cpu", node=CPUS[0])
    grown = replace(head, metrics=head.metrics | {"peak_memory_bytes": 5e9})
    slower = Row(base, grown, Verdict.SLOWER, "seconds", 3.0, 2.9, 3.1, 0.02, (2.9, 3.0, 3.1))
    found = comparison(
        replace(slower, explanation=explanation(f"void {IMPL}<128, 64, {JOB}>(Params)")),
        Row(base, grown, Verdict.SLOWER, "peak_memory_bytes", 1192.1, threshold=0.02),
        replace(slower, metric="end_to_end_seconds", verdict=Verdict.INCONCLUSIVE),
        Row(fine, failed(fine, "wrong", WRONG), Verdict.BROKEN, message=WRONG),
    )
    return replace(found, nodes={"base": nodes(), "head": nodes("580.65.06")})


def fill(database, project):
    for night, noise in enumerate(history(1, NIGHTS, noise=0.003)):
        facts = nodes("580.65.06") if night >= UPGRADE else nodes()
        started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(night)
        sha = project.commit(f"Rewrite {IMPL} to keep its tiles in shared memory ({night})")
        commit = Repository(project.root).commit(sha)
        record(database, sweep(night, noise), facts, commit=commit, started=started)
    record(database, crowded(), nodes(), state=None, planned=1234, dirty=True)
    record(database, [], {}, project=JOB)
    record(database, [_imported()], {}, kind="import", options={"file": f"{JOB}.json"})
    detect(find_project(project.root), database)
    comparisons.save(database, _compared())
    alerts.triage(database, "default", [1], None, f"See https://example.invalid/{JOB}/{IMPL}")
    conditions = {"busy": 0, "stolen": 0, "governor": None, "boost": False, "hyper_threads": False}
    for node, hardware in ((CPUS[0], XEON), (GPU, H100)):
        trials = [Trial("compute", 0.05, Verdict.SLOWER, 1.05, 1.04, 1.06, 6)]
        calibrations.save(database, Diagnosis(node, hardware, trials, conditions))
    limits = Limits({"bfloat16": 8e14}, {1 << 26: Bandwidth(3.1e12, 2.9e12, 2.8e12, 2.7e12)})
    calibrations.save_limits(database, {LimitsKey(H100, 1): limits}, {})


def paths(database):
    """At least one for each page."""
    client = client_for(database)
    run = client.get(f"/api/runs/{LAST}").json
    search = f"/api/series?metric=seconds&q={IMPL} sequence_length=1024"
    series = client.get(search).json["series"][0]["id"]
    timed = next(r for r in run["results"] if r["job"] == JOB and r["device"] == "cuda")
    (imported,) = client.get(f"/api/runs/{IMPORT}").json["results"]
    return [
        *("/", "/alerts/1", "/series", f"/series/{series}?overlay=impl&comparison=1"),
        *(
            "/runs",
            f"/runs/{LAST}",
            f"/runs/{RUNNING}",
            f"/runs/{LAST}/plots?kind=lines",
            "/nodes",
        ),
        *(f"/results/{r['id']}" for r in (timed, run["failures"]["results"][1], imported)),
        *(f"/runs/{IMPORT}", "/comparisons", "/comparisons/1", f"/diff?base={FIRST}&head={LAST}"),
    ]
