"""The files of PyTorch's benchmarks, Triton, Liger, nvbench and vLLM."""

import json

import pytest

from benchsys.formats.source import FormatError

from support.exchange import pick, read, watched

PERFORMANCE = """\
dev,name,batch_size,speedup,abs_latency,compilation_latency,compression_ratio,eager_peak_mem,\
dynamo_peak_mem,graph_breaks
cuda,broken,0,0.000000,0.000000,0,0,0,0,0
cuda,net,64,1.500000,20.000000,31.500000,0.800000,2.000000,2.500000,0
cuda,net,128,1.600000,38.000000,0,0,0,0,3
cpu,net,128,1.100000,900.000000,0,0,0,0,3
"""


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def statuses(content):
    found = (reading for run in content.runs for reading in run.readings if reading.message)
    return [(reading.subject.job, reading.status.value) for reading in found]


def params(content):
    subjects = {reading.subject: None for run in content.runs for reading in run.readings}
    return [json.loads(subject.params) for subject in subjects]


def test_dynamo_rows_are_stored_by_device_and_batch_size(store_project):
    rows = store_project.take(PERFORMANCE, "--param", "dev")
    assert pick(rows, "job", "status")[0] == ("broken", "error")
    assert pick(rows[1:8], "metric", "value", "unit", "direction") == [
        ("speedup", 1.5, "", "higher"),
        ("seconds", 0.02, "s", "lower"),
        ("compile_seconds", 31.5, "s", "lower"),
        ("compression_ratio", 0.8, "", "higher"),
        ("eager_peak_memory_bytes", 2e9, "B", "none"),
        ("peak_memory_bytes", 2.5e9, "B", "lower"),
        ("graph_breaks", 0, "", "lower"),
    ]
    assert pick([row for row in rows if row["metric"] == "seconds"], "device", "value", "run") == [
        ("cuda", 0.02, "1"),
        ("cuda", 0.038, "1"),
        ("cpu", 0.9, "1"),
    ]
    assert len(rows) == 14


def test_dynamo_files_of_one_content_are_told_apart_by_their_names(store_project):
    accuracy = "dev,name,batch_size,accuracy\ncuda,net,4,pass\n"
    store_project.take(accuracy, name="inductor_timm_training_2025-01-02_9f3a61c_accuracy.csv")
    rows = store_project.take(accuracy, name="inductor_timm_inference_accuracy.csv")
    assert {(json.loads(row["params"])["suite"], row["status"]) for row in rows} == {
        ("inductor_timm_training", "pass"),
        ("inductor_timm_inference", "pass"),
    }


def test_dynamo_accuracy_words_are_statuses(tmp_path):
    words = "fail_accuracy pass_due_to_skip timeout OOM 0.0000 fail_batch_invariance_at_2 pass"
    table = "name,accuracy,graph_breaks\n" + "".join(f"{w},{w},0\n\n" for w in words.split())
    content = read(tmp_path / "a.csv", table)
    expected = ["wrong", "skipped", "timeout", "error", "error", "wrong"]
    assert [status for _, status in statuses(content)] == expected
    assert [job for job, *_ in watched(content)] == [words.split()[n] for n in (0, 5, 6)]


def test_a_dynamo_failure_is_read_although_its_row_lacks_the_tag(tmp_path):
    table = "dev,name,batch_size,tag,accuracy\ncuda,a,0,timeout,0\ncuda,b,4,main,pass\n"
    content = read(tmp_path / "a.csv", table)
    assert statuses(content) == [("a", "timeout")]
    assert [each.get("tag") for each in params(content)] == [None, "main"]


def test_appended_dynamo_rows_are_samples_unless_they_have_commits(tmp_path):
    rows = ["cuda,net,8,10", "cuda,net,8,90", "cuda,net,8,20"]
    content = read(tmp_path / "a.csv", "\n".join(["dev,name,batch_size,abs_latency", *rows]))
    assert watched(content) == [("net", "seconds", 0.02, "s", "lower")]
    assert "median" in content.notes[0]
    dated = [f"c{n},{row}" for n, row in enumerate(rows)]
    content = read(
        tmp_path / "a.csv", "\n".join(["commit,dev,name,batch_size,abs_latency", *dated])
    )
    assert [run.origin.commit for run in content.runs] == ["c0", "c1", "c2"]
    phases = "dev,name,batch_size,_compile.compile_inner\ncuda,net,8,1.5\n"
    assert read(tmp_path / "a_compilation_metrics.csv", phases).companion


def test_a_dynamo_file_that_went_through_a_spreadsheet(tmp_path):
    table = "Night 7\n\nDev;Name;Batch size;Speedup;Notes\nCUDA;net;8;1,5;checked\n"
    content = read(tmp_path / "a.csv", table)
    (reading,) = content.runs[0].readings
    assert (reading.subject.device, reading.value) == ("cuda", 1.5)
    assert params(content) == [{"batch_size": 8}]
    with pytest.raises(FormatError, match="line 5: it is no model's row"):
        read(tmp_path / "a.csv", table + ";Total;8;1,5;\n")


def test_series_that_began_as_a_plain_table_can_continue(store_project):
    rows = store_project.take("dev,name,abs_latency\ncuda,net,20\n", "--as-table", "--param", "dev")
    assert pick(rows, "metric", "value", "params") == [("abs_latency", 20, '{"dev": "cuda"}')]
    rows = store_project.take("dev,name,abs_latency\ncuda,net,21\n", "--param", "dev")
    assert pick(rows, "metric", "value") == [("abs_latency", 20), ("abs_latency", 21)]
    assert len({row["case_id"] for row in rows}) == 1
    rows = store_project.take("dev,name,abs_latency\ncuda,other,22\n")
    assert pick(rows, "job", "metric", "device")[-1] == ("other", "seconds", "cuda")


def record(metric, values, benchmark="ops", model="add", info=None, **more):
    described = {"name": benchmark, "mode": "inference", "dtype": "float16", "extra_info": info}
    metric = {"name": metric, "benchmark_values": values} if isinstance(metric, str) else metric
    return {"benchmark": described, "model": {"name": model}, "metric": metric, **more}


A, B = record("latency(ms)", [1, 9, 2]), record("tokens_per_second", [50], model="gpt")


@pytest.mark.parametrize(
    "text",
    [json.dumps([A, B]), json.dumps([A, B], indent=2), lines(A, B), lines([A], B), lines(A, [B])],
    ids=["list", "indented", "lines", "list-first", "list-last"],
)
def test_database_records_in_every_shape(tmp_path, text):
    assert watched(read(tmp_path / "a.json", text)) == [
        ("add", "latency_seconds", 0.002, "s", "lower"),
        ("gpt", "tokens_per_second", 50, "1/s", "higher"),
    ]


def test_database_records_give_their_runs_and_machines(tmp_path):
    runner = {"name": "cuda", "type": "NVIDIA H100", "gpu_count": 4}
    about = {"head_branch": "refs/heads/main", "runners": [runner]}
    metric = {"name": "latency", "unit": "us", "benchmark_values": [5]}
    first, second = (
        record(metric, None, info=info, head_sha=sha, workflow_id=n, timestamp=time, **about)
        for n, sha, time, info in [
            (1, "c1", 1735700000, {"N": 8, "output": "/tmp/1.csv"}),
            (2, "c2", 1735800000000, {"N": "8", "output": "/tmp/2.csv", "new_flag": "False"}),
        ]
    )
    content = read(tmp_path / "a.json", [first, second])
    assert [(r.origin.commit, r.origin.time.day, r.origin.branch) for r in content.runs] == [
        ("c1", 1, "main"),
        ("c2", 2, "main"),
    ]
    assert params(content) == [{"N": 8, "mode": "inference", "suite": "ops"}]
    subject, _, value, *_ = content.runs[0].readings[0]
    assert (subject.machine.hardware, subject.device, value) == ("4 x NVIDIA H100", "cuda", 5e-6)


def test_database_records_that_differ_in_a_remark_need_an_option(tmp_path):
    records = [record("time_ms", [n], info={"description": f"kind {n}"}) for n in (1, 2)]
    with pytest.raises(FormatError, match="--param or --ignore for 'description'"):
        read(tmp_path / "a.json", records)
    assert len(params(read(tmp_path / "a.json", records, params=("description",)))) == 2


def test_database_records_of_dynamo_and_vllm_are_read_as_those_tools_mean_them(tmp_path):
    failed = {"name": "accuracy", "extra_info": {"benchmark_values": ["fail_accuracy"]}}
    records = [
        record(failed, None, "TorchInductor", "bad"),
        record("abs_latency", [20], "TorchInductor", "net"),
        record("calls_captured", [7], "TorchInductor", "net"),
        *(record(f"{s}_ttft_ms", [4], "vLLM benchmark", "llm") for s in ("mean", "median", "p99")),
        *(record(f"{s}_step(ms)", [8]) for s in ("p90", "avg", "p99")),
    ]
    content = read(tmp_path / "a.json", lines(*records))
    assert statuses(content) == [("bad", "wrong")]
    assert [each[:3] for each in watched(content)] == [
        ("net", "seconds", 0.02),
        ("llm", "median_ttft_seconds", 0.004),
        ("add", "avg_step_seconds", 0.008),
    ]
    with pytest.raises(FormatError, match=r"line 9, .*cut short"):
        read(tmp_path / "a.json", lines(*records)[:-9])


@pytest.mark.parametrize(
    ("table", "hints", "sizes", "values"),
    [
        ("N,Triton,Torch\n8.0,0.5,0.9\n", {"units": {"": "ms"}}, {"N": 8}, [0.0005, 0.0009]),
        ("N;A;B\n8;0,5;0,9\n", {"units": {"": "s"}, "params": ("N",)}, {"N": 8}, [0.5, 0.9]),
        ("size,Triton,Torch\n8.0,2.0,3.0\n", {"units": {"": "GB/s"}}, {"size": 8}, [2e9, 3e9]),
        ("M,K,A,B\n8.0,4.0,1.5,2.5\n", {"units": {"": "s"}}, {"M": 8, "K": 4}, [1.5, 2.5]),
        ("M,p,A (TFLOPS),B (jit) (TFLOPS)\n8.0,0.1,2.0,3.0\n", {}, {"M": 8, "p": 0.1}, [2, 3]),
        ("dtype,Triton (Time (us)),B (Time (us))\nfp8,2,3\n", {}, {"dtype": "fp8"}, [2e-6, 3e-6]),
        ("N,Triton (ms),Torch (ms)\n8.000000,,2.000000\n", {}, {"N": 8}, [0.002]),
    ],
)
def test_triton_columns_are_implementations(tmp_path, table, hints, sizes, values):
    content = read(tmp_path / "softmax.csv", table, **hints)
    assert (content.format, params(content)) == ("triton", [sizes, sizes])
    assert [value for _, _, value, _, _ in watched(content)] == values
    for job, _, _, unit, direction in watched(content):
        assert (job, direction) == ("softmax", "lower" if unit == "s" else "higher")


@pytest.mark.parametrize(
    ("table", "hints", "words"),
    [
        ("N,Triton,Torch\n8.0,0.5,0.9\n", {}, "--unit ms --param N"),
        ("Torch,Triton,N\n0.9,0.5,8.0\n", {"units": {"": "ms"}}, "--param N"),
        ("N,A\n-,-\n8.0,0.5\n", {"units": {"": "ms"}}, "line 2: it has no N"),
        ("M,N,A\n8.0,4.0,2.0\n", {"units": {"": "ms"}}, "--param M"),
        ("N,p,A\n8.0,0.1,2.5\n8.0,0.2,2.5\n", {"units": {"": "ms"}}, "same N: give --param"),
    ],
)
def test_what_a_triton_report_cannot_tell_is_refused(tmp_path, table, hints, words):
    with pytest.raises(FormatError, match=words):
        read(tmp_path / "a.csv", table, **hints)


def test_a_table_of_metrics_is_no_triton_report(tmp_path):
    assert (
        read(tmp_path / "a.csv", "torch_version,latency (ms)\nnightly,1.250000\n").format == "csv"
    )
    content = read(tmp_path / "a.csv", "N,Triton (ms)\n8.0,2.000000\n", params=("N",))
    assert watched(content) == [("a", "triton_seconds", 0.002, "s", "lower")]


LIGER = """\
kernel_name,kernel_provider,kernel_operation_mode,metric_name,metric_unit,x_name,x_label,x_value,\
y_value_50,y_value_20,y_value_80,extra_benchmark_config_str,gpu_name,timestamp,liger_version
norm,liger,full,speed,ms,H,size,64,2.0,1.5,3.0,"{""M"": 8, ""dtype"": ""torch.bfloat16""}",\
NVIDIA H100,2025-01-02 10:00:00,0.5.1
norm,liger,,memory,MB,H,size,64,3.0,3.0,3.0,null,NVIDIA H100,2025-01-02 10:00:05,0.5.1
norm,torch,full,speed,ms,H,size,64,nan,nan,nan,null,NVIDIA H100,2025-01-02 10:00:09,0.5.1
"""


def test_ligers_table_has_times_and_mebibytes_and_may_grow(store_project):
    rows = store_project.take(LIGER)
    assert pick(rows, "impl", "dtype", "metric", "value", "high", "direction", "status") == [
        ("liger", "bfloat16", "seconds", 0.002, 0.003, "lower", "pass"),
        ("liger", "", "peak_memory_bytes", 3 << 20, 3 << 20, "lower", "pass"),
        ("torch", "", "", "", "", "", "error"),
    ]
    assert json.loads(rows[0]["params"]) == {"H": 64, "M": 8, "operation_mode": "full"}
    more = "norm,liger,,memory,MB,H,size,64,3.0,3.0,3.0,null,NVIDIA B200,2025-02-02 10:00:05,0.6\n"
    grown = store_project.take(LIGER + more)
    assert pick(grown, "hardware")[2:] == [("NVIDIA H100",), ("NVIDIA B200",)]


def state(device, seconds, tag="nv/cold/time/gpu/mean", **more):
    def summary(tag, value):
        return {"tag": tag, "hint": "duration", "data": [{"name": "value", "value": str(value)}]}

    axes = [{"name": "Elements", "type": "int64", "value": "1024"}]
    summaries = [summary(tag, seconds), summary("nv/cold/time/cpu/mean", 9)] if seconds else None
    return {"device": device, "axis_values": axes, "summaries": summaries, **more}


def nvbench(*states):
    devices = [{"id": n, "name": name} for n, name in enumerate(["A100", "A100", "L4"])]
    meta = {"argv": ["bin/sort"], "version": {"nvbench": {"git_sha": "ab" * 20}}}
    return {"meta": meta, "devices": devices, "benchmarks": [{"name": "base", "states": states}]}


def test_nvbench_keeps_devices_apart_and_watches_one_time(tmp_path):
    states = [state(n, n + 1) for n in range(3)] + [state(-1, 4, "nv/cpu_only/time/cpu/mean")]
    content = read(tmp_path / "a.json", nvbench(*states))
    assert watched(content) == [("base", "seconds", n, "s", "lower") for n in (1, 2, 3, 4)]
    (run,) = content.runs
    assert [(s.machine.hardware, s.device) for s, *_ in run.readings[::2]] == [
        *[("A100", "cuda")] * 2,
        ("L4", "cuda"),
        ("unknown", "cpu"),
    ]
    case = {"Elements": 1024, "executable": "sort"}
    assert params(content) == [case, case | {"gpu_index": 1}, case, case]
    assert run.origin.commit is None


def test_nvbench_skips_failures_and_files_without_tags(tmp_path):
    skipped = state(0, None, is_skipped=True, skip_reason="Too small.")
    failed = state(2, None, is_skipped=True, skip_reason="Unexpected error: out of memory")
    assert statuses(read(tmp_path / "a.json", nvbench(skipped, failed))) == [
        ("base", "skipped"),
        ("base", "error"),
    ]
    for kind, fields in (
        ("Cold", {"values": [{"name": "value", "value": 0.5}]}),
        ("Hot", {"value": {"value": "0.5"}}),
    ):
        old = {"device": 0, "summaries": {f"Average GPU Time ({kind})": fields}}
        assert watched(read(tmp_path / "a.json", nvbench(old)))[0][2] == 0.5


@pytest.mark.parametrize("entry", [{"name": "value", "value": "9 or so"}, {"name": "valve"}])
def test_a_damaged_statistic_of_nvbench_is_refused(tmp_path, entry):
    damaged = state(0, 1)
    damaged["summaries"][1]["data"] = [entry]
    with pytest.raises(FormatError, match="nv/cold/time/cpu/mean of base"):
        read(tmp_path / "a.json", nvbench(damaged))


SERVED = {
    "date": "20250102-030405",
    "backend": "vllm",
    "model_id": "org/llm",
    "num_prompts": 10,
    "request_rate": "inf",
    "max_concurrency": None,
    "completed": 10,
    "total_input_tokens": 1280,
    "total_output_tokens": 640,
    "request_throughput": 2.0,
    "request_goodput:": None,
    "output_throughput": 128.0,
    **{f"{s}_{m}_ms": 20.0 for s in ("mean", "median", "p99") for m in ("ttft", "tpot", "itl")},
}


def test_vllm_watches_capacity_prefill_and_decoding(tmp_path):
    content = read(tmp_path / "llm_tp2_20250102.json", SERVED | {"commit": "c1", "gpu": "L4"})
    assert watched(content) == [
        ("org/llm", "output_throughput", 128, "tokens/s", "higher"),
        ("org/llm", "median_ttft_seconds", 0.02, "s", "lower"),
        ("org/llm", "median_tpot_seconds", 0.02, "s", "lower"),
    ]
    load = {"input_tokens": 130, "output_tokens": 64, "num_prompts": 10, "request_rate": "inf"}
    assert params(content) == [load | {"suite": "tp2"}]
    origin = content.runs[0].origin
    assert (origin.commit, origin.time.isoformat()) == ("c1", "2025-01-02T03:04:05+00:00")


def test_appended_vllm_results_are_runs_and_each_load_has_its_series(tmp_path):
    changes = [{"request_rate": 4.0}, {"total_input_tokens": 20480}, {"max_concurrency": 8}]
    changes += [{"quantization": "fp8"}, {"date": "20250103-030405", "burstiness": 1.0}]
    content = read(tmp_path / "a.json", lines(SERVED, *(SERVED | each for each in changes)))
    assert (len(content.runs), len(params(content))) == (6, 5)
    content = read(tmp_path / "a.json", SERVED | {"completed": 0, "errors": ["Traceback\nRefused"]})
    (reading,) = content.runs[0].readings
    assert (reading.status, reading.message) == ("error", "10 of 10 requests failed: Refused")


def test_a_damaged_statistic_of_vllm_is_refused(tmp_path):
    with pytest.raises(FormatError, match="median_ttft_ms, 'slow', is no number"):
        read(tmp_path / "a.json", SERVED | {"median_ttft_ms": "slow"})
    content = read(tmp_path / "a.json", SERVED | {"median_ttft_ms": float("nan")})
    assert statuses(content) == [("org/llm", "error")]
