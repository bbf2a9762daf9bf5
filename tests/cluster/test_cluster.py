"""Placement, shipping and faults, on a real multi-node Ray cluster."""

import os
import signal
import textwrap

import pytest

from benchsys.devices.host import physical_cores

from support.cluster import Cluster
from support.postgres import PASSWORD
from support.project import Project, finish, wait_for
from support.sweeps import stored, waiting_job

QUICKLY = ("--rounds", 1, "--json")
PAIR = ("--node", "a", "--node", "b")
# Ray gives a node up after five failed checks, 3 s apart. A dead node fails one at once, and a
# busy one keeps its 10 s for each.
PROMPT_CHECKS = {"RAY_health_check_period_ms": "500"}
IDENTITY = """
@kernel(inputs=[Input(4)])
def same(x):
    return x

NODE = os.environ.get("TEST_NODE")
"""
PLAIN = """
import ctypes, os, pathlib, subprocess, sys, time
from benchsys import benchmark
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two nodes of one class, one with a narrower vector width, and one with a logical GPU."""
    folder = tmp_path_factory.mktemp("nodes")
    (folder / "site").mkdir()
    (folder / "site/only_on_gpu_nodes.py").write_text("")
    cluster = Cluster(folder, PROMPT_CHECKS)
    try:
        cluster.add("a", labels={"rack": "1"})
        cluster.add("b", labels={"rack": "2"})
        cluster.add("narrow", {"ATEN_CPU_CAPABILITY": "default"})
        cluster.add("gpu", {"PYTHONPATH": str(folder / "site")}, num_gpus=1)
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def project(project, cluster):
    project.env |= cluster.env
    return project


def plain_job(project, text, name="jobs/job.py"):
    """Each command has new workers, and a kernel would have each of them import torch."""
    project.write(name, PLAIN + textwrap.dedent(text))


def assert_each_case_once(rows, count):
    assert len({(run, case) for _, run, case, _ in rows}) == len(rows) == count


def test_nodes_lists_hardware_and_what_each_takes(project):
    nodes = {node["name"]: node for node in project.json("nodes").document["nodes"]}
    assert {name: node["takes"] for name, node in nodes.items()} == {
        "a": ["cpu"],
        "b": ["cpu"],
        "narrow": ["cpu"],
        "gpu": ["cuda"],
    }
    assert nodes["a"]["hardware"] == nodes["b"]["hardware"] != nodes["narrow"]["hardware"]
    assert nodes["a"]["mkl"] and nodes["a"]["onednn"] and nodes["a"]["labels"]["rack"] == "1"


def test_a_case_runs_once_on_each_class_that_suits_it(project):
    project.job(IDENTITY + "same.impl('cpu')(torch.clone)")
    project.job(
        IDENTITY.replace("same", "fast")
        + "import only_on_gpu_nodes\nfast.impl('gpu', device='cuda')(torch.clone)",
        "jobs/gpu.py",
    )
    done = finish(project.start("run", "--exclude-node", "b", *QUICKLY))
    assert sorted((r["impl"], r["node"]) for r in done.results) == [
        ("cpu", "a"),
        ("cpu", "narrow"),
        ("gpu", "gpu"),
    ]
    assert (done.code, len(stored(project))) == (0, 3)


def test_bisection_builds_and_compares_on_the_nodes_of_each_class(project):
    project.write("benchsys.toml", 'build = "cp template.txt mylib.py"')
    plain_job(project, "import mylib\nbenchmark(mylib.a, check=lambda value: value == 1)")
    commits = []
    for number in range(4):
        only_there = "import os\nif os.environ['TEST_NODE'] == 'narrow':\n    VALUE = 2\n"
        library = "VALUE = 1\ndef a():\n    return VALUE\n"
        project.write("template.txt", library + only_there * (number >= 2) + f"# {number}")
        commits.append(project.commit())
    (found,) = project.json("bisect", commits[0], "--node", "a", "--node", "narrow").results
    assert (found["culprit"], [c["node"] for c in found["changes"]]) == (commits[2], ["narrow"])


def test_labels_narrow_a_pool_and_a_missing_required_one_exits_3(project):
    project.job(
        IDENTITY + "same.impl('cpu')(torch.clone)\nsame.impl('gpu', device='cuda')(torch.clone)"
    )
    project.write(
        "benchsys.toml",
        "node_wait = 1\n"
        "pools.cpu.labels.rack = '2'\npools.cuda = {required = true, labels = {card = 'h100'}}",
    )
    done = finish(project.start("run", *PAIR, *QUICKLY))
    assert (done.code, done.one(impl="cpu")["node"], done.one(impl="cpu")["status"]) == (
        3,
        "b",
        "pass",
    )
    assert "a GPU and the labels card=h100" in done.one(impl="gpu", status="skipped")["message"]
    assert "required pool cuda" in done.document["problems"][0]
    assert project.cli("run", "--node", "typo").refused("no node is called 'typo'")


def test_code_is_shipped_and_built_once_and_the_database_stays_secret(project, postgres, tmp_path):
    url = postgres.new_database()
    project.write(
        "benchsys.toml",
        f"""
        db = "{url}"
        ship = "tables/*.txt"
        build = "cc -shared -o twice.so twice.c && echo built >> {tmp_path / "builds"}"
    """,
    )
    project.write(".gitignore", "tables\nprivate.txt\n")
    for name in ("tables/shipped.txt", "private.txt", ".env"):
        project.write(name, "text")
    project.write("twice.c", "float twice(void) { return 2; }")
    plain_job(
        project,
        f"""
library = ctypes.CDLL("./twice.so")
library.twice.restype = ctypes.c_float

@benchmark(check=lambda value: value == 2)
def compiled():
    assert not __file__.startswith({str(project.root)!r})
    assert os.path.exists("tables/shipped.txt")
    assert not os.path.exists("private.txt") and not os.path.exists(".env")
    assert "{PASSWORD[:6]}" + "{PASSWORD[6:]}" not in open("benchsys.toml").read() + str(os.environ)
    return library.twice()
""",
    )
    project.commit()
    for _ in range(2):
        done = finish(project.start("run", "--node", "a", *QUICKLY))
        assert done.one()["status"] == "pass", done
    assert (tmp_path / "builds").read_text() == "built\n"
    assert not (project.root / "twice.so").exists()
    project.write("twice.c", "this is not C")
    done = project.cli("run", "--node", "a")
    assert (done.code, "the build failed" in done.err, "twice.c:1" in done.err) == (
        3,
        True,
        True,
    ), done


def test_a_bad_node_does_not_pass_for_a_bad_kernel(project, tmp_path):
    project.job(
        IDENTITY.replace("[Input(4)]", "[Input(4)], grid={'n': [0, 1]}")
        + f"""
same.impl("bad_node")(lambda x: x + (NODE == "a"))
same.impl("bad_kernel", supports=lambda n: n == 0)(lambda x: ctypes.string_at(0))

@same.impl("once", supports=lambda n: n == 0)
def once(x):
    first = not os.path.exists({str(tmp_path / "ran")!r})
    open({str(tmp_path / "ran")!r}, "w").close()
    return x + first
"""
    )
    done = finish(project.start("run", *PAIR, *QUICKLY))
    flagged = [r for r in done.results if r["impl"] == "bad_node" and r["disagreement"]]
    assert [[(a["node"], a["status"]) for a in r["attempts"]] for r in flagged] == [
        [("a", "wrong"), ("b", "pass"), ("a", "wrong")]
    ]
    assert (flagged[0]["status"], flagged[0]["node"], "seconds" in flagged[0]["metrics"]) == (
        "pass",
        "b",
        True,
    )
    crash, once = done.one(impl="bad_kernel", n=0), done.one(impl="once", n=0)
    assert sorted((a["node"], a["status"]) for a in crash["attempts"]) == [
        ("a", "crash"),
        ("b", "crash"),
    ]
    assert (crash["disagreement"], once["disagreement"], once["status"]) == (False, True, "wrong")
    assert_each_case_once(stored(project), 6)
    assert "suspect a" in " ".join(project.cli("show").out.split())
    again = finish(project.start("run", *PAIR, "-k", "bad_kernel n=0", *QUICKLY))
    assert again.one()["attempts"] == []  # it is no longer new


def test_a_node_is_killed_and_another_joins(project, cluster):
    labels = {"team": "fault"}
    cluster.add("doomed", cache="a", labels=labels)
    gate = waiting_job(project, quick=2, waiting=2, plain=True)
    unneeded = [f"--exclude-node={name}" for name in ("b", "narrow", "gpu")]  # probes take seconds
    process = project.start("run", "--label", "team=fault", *unneeded, *QUICKLY)
    wait_for(lambda: gate.reached() == ["doomed"])
    cluster.kill("doomed")
    cluster.add("joiner", cache="a", labels=labels)
    wait_for(lambda: "joiner" in gate.reached())
    gate.open()
    done = finish(process)
    assert (done.code, [r["node"] for r in done.results]) == (0, ["doomed"] * 2 + ["joiner"] * 2), (
        done
    )
    assert_each_case_once(stored(project), 4)

    other = Project(project.root.parent / "second/project")
    other.env |= cluster.env
    other.write("benchsys.toml", "node_wait = 1")
    gate = waiting_job(other, quick=1, plain=True)
    process = other.start("run", "--label", "team=fault", "--node", "joiner", *QUICKLY)
    wait_for(gate.reached)
    cluster.kill("joiner")
    done = finish(process)
    assert (done.code, [r["status"] for r in done.results]) == (3, ["pass", "skipped"]), done
    gate.open()
    assert other.cli("run", "--resume", "--label", "rack=1", "--node", "a").code == 0
    assert [row[-1] for row in stored(other)] == ["pass", "pass"]


def test_greedy_noisy_untidy_and_murderous_kernels_are_contained(project, tmp_path):
    project.write("benchsys.toml", "memory_limit_gb = 1")
    project.job(
        IDENTITY
        + f"""
same.impl("greedy")(lambda x: [time.sleep(0.02) or torch.ones(10**7) for _ in range(100)])
same.impl("floods")(lambda x: sys.stderr.write("spam " * 10**6) and x)

@same.impl("litters")
def litters(x):
    child = subprocess.Popen(["sleep", "999"], start_new_session=True)
    pathlib.Path({str(tmp_path)!r}, f"pid-{{child.pid}}").touch()
    return x

kernel(name="murder", inputs=[Input(2)])(torch.neg).impl("kills_server")(
    lambda x: os.kill(os.getppid(), 9) or time.sleep(9)
)
"""
    )
    done = finish(project.start("run", "--node", "a", "--timeout", 60, *QUICKLY))
    assert "out of memory" in done.one(impl="greedy", status="crash")["message"]
    assert 8000 < len(done.one(impl="floods", status="pass")["log"]) < 8100
    assert "its worker was lost 3 times" in done.one(impl="kills_server", status="error")["message"]
    litter = [path.name.removeprefix("pid-") for path in tmp_path.glob("pid-*")]
    assert litter
    assert not [pid for pid in litter if os.path.exists(f"/proc/{pid}")]  # noqa: PTH110
    assert_each_case_once(stored(project), 4)


def test_a_point_outlasts_three_deaths_of_rays_worker(project, tmp_path):
    (deaths := tmp_path / "deaths").mkdir()
    plain_job(
        project,
        f"""
@benchmark
def unlucky():
    deaths = pathlib.Path({str(deaths)!r})
    if len(list(deaths.iterdir())) < 3:
        process = pathlib.Path("/proc/self")
        while b"_supervise" not in (process / "cmdline").read_bytes():
            process = process.parent / (process / "status").read_text().split("PPid:")[1].split()[0]
        (deaths / process.name).touch()
        os.kill(int(process.name), 9)
        time.sleep(9)
""",
    )
    done = finish(project.start("run", "--node", "a", *QUICKLY))
    assert (done.one(job="unlucky")["status"], len(list(deaths.iterdir()))) == ("pass", 3)


def test_the_coordinator_is_killed_and_the_database_goes_away(project, postgres):
    url = project.env["BENCHSYS_DB"] = postgres.new_database()
    gate = waiting_job(project, quick=2, waiting=2, plain=True)
    process = project.start("run", "--node", "a", *QUICKLY)
    before = wait_for(lambda: gate.reached() and len(rows := stored(project, url)) == 2 and rows)
    os.kill(process.pid, signal.SIGKILL)
    finish(process)

    process = project.start("run", "--resume", "--node", "b", "--json")
    wait_for(lambda: "b" in gate.reached())
    postgres.stop()
    try:
        gate.open()
        wait_for(lambda: any(project.root.glob(".benchsys/spool/*.json")))
    finally:
        postgres.start()
    done = finish(process)
    assert (done.code, [r["node"] for r in done.results]) == (0, ["a", "a", "b", "b"]), done
    assert stored(project, url)[:2] == before
    assert_each_case_once(stored(project, url), 4)
    assert "results wait until it is back" in done.err
    assert PASSWORD not in done.err + done.out


def test_four_sweeps_write_at_once_and_never_share_a_core(project, postgres, tmp_path):
    url = project.env["BENCHSYS_DB"] = postgres.new_database()
    plain_job(
        project,
        f"""
@benchmark(grid={{"n": range(3)}})
def alone(n):
    (core,) = os.sched_getaffinity(0)
    mark = pathlib.Path({str(tmp_path)!r}, f"core-{{core}}")
    mark.write_text(str(os.getpid()))
    start = time.monotonic()
    time.sleep(0.01)
    paused = time.monotonic() - start > 0.1  # it gave way, and was stopped meanwhile
    assert paused or mark.read_text() == str(os.getpid())
""",
    )
    processes = [project.start("run", "--node", "a", *QUICKLY) for _ in range(4)]
    assert [finish(process).code for process in processes] == [0] * 4
    assert_each_case_once(stored(project, url), 12)


def test_a_short_run_gets_in_while_a_long_one_holds_every_core(project, cluster, tmp_path):
    cores = len(physical_cores())
    cluster.add("wide", cache="a", num_cpus=cores, labels={"benchsys/class": "wide"})
    try:
        gate = waiting_job(project, quick=0, plain=True)
        long = project.start("run", "--node", "wide", "--threads", cores, *QUICKLY)
        wait_for(gate.reached)
        plain_job(project, "benchmark(int, name='short')", "../outside/short.py")
        assert (
            finish(project.start("run", tmp_path / "outside", "--node", "wide", *QUICKLY)).code == 0
        )
        assert long.poll() is None
        gate.open()
        assert finish(long).code == 0
    finally:
        cluster.kill("wide")


def test_under_uv_a_missing_node_is_asked_for_and_the_request_withdrawn(project, cluster):
    waiting_job(project, quick=1, waiting=0, plain=True)
    project.write("benchsys.toml", "pools.cpu = {required = true, labels = {team = 'late'}}")
    project.write("run", '"$@"\nexit $?')  # Ray knows uv by the command line of an ancestor
    run = ["run", *QUICKLY, *(f"--exclude-node={name}" for name in ("a", "b", "narrow", "gpu"))]
    process = project.start(*run, launcher=["uv", "run"], executable="/bin/sh")
    wait_for(lambda: {"CPU": 1, "team": "late"} in cluster.demands())
    cluster.add("late", cache="a", labels={"team": "late"})
    done = finish(process)
    assert (done.code, [r["node"] for r in done.results]) == (0, ["late"]), done
    assert "for a cpu node with the labels team=late" in done.err
    cluster.kill("late")

    project.write("benchsys.toml", "pools.cuda = {required = true, labels = {card = 'none'}}")
    process = project.start(*run, "--exclude-node=late")
    wait_for(lambda: {"CPU": 1, "GPU": 1, "card": "none"} in cluster.demands())
    process.kill()
    finish(process)
    wait_for(lambda: not cluster.demands() and not project.processes(), 30)
