"""Real commands are checked, swept, compared and tracked."""

import os
import shutil

import pytest

from support.in_process import InProcess
from support.project import REPOSITORY, Project

pytestmark = pytest.mark.usefixtures("short_rounds")
HERE = "--address", "in-process"
JOBS = r"""
import os, sys
from pathlib import Path
from benchsys import Reported, command

assert "torch" not in sys.modules
MARKS = Path(os.environ["MARKS"])


def sh(name, script, **options):
    return command(script, name=name, shell=True, **options)


def prints(text):
    return lambda output: output.stdout == text


def marking(name):
    return lambda: (MARKS / name).touch()


command("true")
HOLD = "dd if=/dev/zero bs=30M count=1"
sh("tree", f"{HOLD} | (head -c1; {HOLD} | (head -c1; sleep 0.5))")
sh("grandchild", "(dd if=/dev/zero of=/dev/null bs=30M count=1; :); :")
command("cat", name="no stdin", check=prints(""))
command("cat", name="text", stdin=lambda: b"a\0b", check=lambda o: o.stdout_bytes == b"a\0b")
command("cat", name="file", stdin=Path("data/{f}"), grid={"f": ["a b"]}, check=prints("text"))
sh("surroundings", 'echo "$A ${HOME-gone}" *', cwd="data", env={"A": "{n}", "HOME": None},
   grid={"n": [3]}, check=prints("3 gone a b\n"))
command("echo {port}", name="given", setup=lambda: {"port": 80}, check=prints("80\n"))
sh("server", "kill -0 $(cat {tmp}/pid)", setup="sleep 99 & echo $! >{tmp}/pid")
command("grep -q x /dev/null", name="expected", status=1)
command("head -c 80000000 /dev/zero", name="huge")
sh("background", f"setsid sleep 99 & echo $! >{MARKS}/background")
# Python ignores SIGPIPE and SIGXFSZ, and a command must not. Under make, glibc ignores 32 and 33.
command("grep SigIgn /proc/self/status", name="signals",
        check=lambda o: not int(o.stdout[7:], 16) & (1 << 12 | 1 << 24))

command("no-such-program")
command("build/absent")
command(["data/a b"], name="data")
command("true", name="folder", cwd="nowhere")
command("cat", name="path as text", stdin="data/a b")
sh("status", "echo why >&2; exit 3", cleanup=marking("cleaned"))
sh("signal", "kill -SEGV 0")
sh("hang", f"sleep 99 & echo $! >{MARKS}/hang; wait", timeout=1)
sh("binary", "head -c 9 /dev/zero; exit 1")
command("echo 41", name="wrong", check=prints("42\n"))
command("head -c 80000000 /dev/zero", name="huge checked", check=prints(""))
command("true", name="bad setup", setup="cat nothing")
command("echo rows=1", name="no metric", metrics=[Reported("row")])
command("echo rows=nan", name="not finite", metrics=[Reported("rows")])
"""


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    project = Project(folder / "project")
    project.write("jobs/job.py", JOBS.replace('os.environ["MARKS"]', repr(str(folder))))
    project.write("data/a b", "text")
    return folder, {r["job"]: r for r in InProcess(project).json("check").results}


def test_sound_commands_pass(checked):
    sound = "true tree grandchild text file surroundings given server expected huge signals".split()
    found = {name: checked[1][name]["message"] for name in (*sound, "no stdin", "background")}
    assert {name: checked[1][name]["status"] for name in found} == dict.fromkeys(found, "pass"), (
        found
    )


@pytest.mark.parametrize(
    ("job", "status", "cause"),
    [
        ("no-such-program", "error", "there is no program 'no-such-program' on the PATH"),
        ("absent", "error", "there is no program build/absent; if the project makes it, set"),
        ("data", "error", "is not executable"),
        ("folder", "error", "there is no folder nowhere"),
        ("path as text", "error", "for the file, give a Path"),
        ("status", "error", "exited with status 3, not 0\n| why"),
        ("signal", "crash", "was killed by SIGSEGV"),
        ("hang", "timeout", "had not ended after 1 s"),
        ("binary", "error", "| (binary output)"),
        ("wrong", "wrong", "its check returned False\n| 41"),
        ("huge checked", "error", "over 64 MiB"),
        ("bad setup", "error", "its setup, `cat nothing`, exited with status 1\n| cat: nothing"),
        ("no metric", "error", "the metric row is missing from its output, which has rows"),
        ("not finite", "error", "is 'nan', no finite number"),
    ],
)
def test_a_failure_names_its_cause(checked, job, status, cause):
    result = checked[1][job]
    assert (result["status"], cause in result["message"]) == (status, True), result["message"]


def test_peak_memory_is_the_commands_own_with_its_children(checked):
    peak = {name: r["metrics"].get("peak_memory_bytes", 0) / 1e6 for name, r in checked[1].items()}
    assert 0.1 < peak["true"] < 4
    assert 30 < peak["grandchild"] < 40
    assert 60 < peak["tree"] < 75


def test_nothing_is_left_behind(checked):
    folder, results = checked
    assert (folder / "cleaned").exists()
    assert "left a process in the background" in results["background"]["notes"][0]
    for name in ("background", "hang"):
        with pytest.raises(ProcessLookupError):
            os.kill(int((folder / name).read_text()), 0)


def test_every_run_is_prepared_checked_and_sampled(project):
    job = """
    from benchsys import Reported, command
    COUNT = "echo >>{tmp}/runs; n=$(wc -l <{tmp}/runs); "
    command(COUNT + "[ $n -lt 3 ]", name="third", shell=True)
    command(COUNT + "echo $n", name="later", shell=True, check=lambda o: int(o.stdout) < 3)
    job = command("mkdir {tmp}/new", prepare="rm -rf {tmp}/new")
    job.impl("with parents", ["mkdir", "-p", "{tmp}/new"])
    metrics = [Reported("pid"), Reported("balance", "", "higher"), Reported("seconds")]
    command("printf 'pid=%s\\\\nbalance=-2\\\\nseconds=7' $$ >$BENCHSYS_METRICS; echo balance=1",
            name="reporting", shell=True, metrics=metrics)
    """
    project.write("jobs/job.py", job)
    benchsys = InProcess(project)
    done = benchsys.json("run", *HERE, "--rounds", 3)
    assert [done.one(job=job)["status"] for job in ("third", "later")] == ["error", "wrong"]
    assert "seconds" not in done.one(job="third")["metrics"]
    samples = done.one(impl="with parents")["samples"]
    assert {len(samples[m]) for m in ("speedup", "cpu_seconds", "peak_memory_bytes")} == {3}
    own = done.one(job="reporting")
    assert (own["metrics"]["balance"], own["metrics"]["seconds"]) == pytest.approx((-2, 7))
    assert len(set(own["samples"]["pid"])) == 3
    assert benchsys.json("show").results == sorted(done.results, key=lambda result: result["id"])
    assert "balance: -2" in benchsys.cli("show").out


REPORTING = """
from pathlib import Path
from benchsys import Reported, command

metrics = [Reported("seconds"), Reported("rate", "1/s", "higher"), Reported("pid")]
metrics += [Reported("misses", "count", "lower"), Reported("score", "", "higher")]
"""
PROGRAM = """
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>
int main() {
  char *volatile block = (char *)malloc(%d << 20);
  memset(block, 1, %d << 20);
  printf("seconds=1\\nrate=%%d\\nmisses=%d\\nscore=%d\\npid=%%d\\n", %d + getpid() %% 5, getpid());
  usleep(20000);
}
"""


def build(project, rate=1000, misses=0, score=-10, megabytes=1):
    project.write("main.cpp", PROGRAM % (megabytes, megabytes, misses, score, rate))
    project.write("benchsys.toml", 'build = "g++ -o tool main.cpp"')
    project.write(".gitignore", "/tool\n.benchsys")
    return project.commit()


@pytest.mark.slow
def test_each_side_of_a_comparison_runs_its_own_build(project):
    project.write("installed/tool", "#!/bin/sh").chmod(0o755)
    shutil.move(project.root / "installed", project.root.parent)
    jobs = f"""
command({str(project.root / "tool")!r}, name="absolute", metrics=metrics)
command("tool", name="installed", env={{"PATH": {str(project.root.parent / "installed")!r}}})
"""
    project.write("jobs/job.py", REPORTING + jobs)
    build(project)
    build(project, rate=900, misses=3, score=-5, megabytes=8)
    project.write("tool", "#!/bin/sh\nexit 9").chmod(0o755)
    done = InProcess(project).json("compare", "HEAD~", "HEAD")
    assert {r["metric"]: r["verdict"] for r in done.results if r["job"] == "absolute"} == {
        "seconds": "same",
        "rate": "slower",
        "misses": "slower",
        "score": "faster",
        "peak_memory_bytes": "slower",
    }
    rate = done.one(metric="rate")
    assert 0.89 < rate["low"] <= rate["ratio"] <= rate["high"] < 0.91
    assert done.one(metric="misses")["ratio"] is None
    assert "for this one's own, write ./tool" in done.one(job="installed")["message"]


@pytest.mark.slow
def test_a_falling_rate_is_tracked_to_the_guilty_commit(project):
    project.write("jobs/job.py", REPORTING + 'command("./tool", metrics=metrics)')
    build(project)
    benchsys = InProcess(project)
    assert benchsys.json("run", *HERE, "--rounds", 3).code == 0
    guilty = build(project, rate=800)
    project.commit()
    done = benchsys.json("nightly", "--suite", "quick", *HERE)
    (alert,) = done.document["alerts"]
    assert (alert["culprit"], [change["metric"] for change in alert["changes"]]) == (
        guilty,
        ["rate"],
    )


@pytest.mark.slow
def test_the_example_passes(project):
    shutil.copytree(REPOSITORY / "examples/commands", project.root, dirs_exist_ok=True)
    assert [r["status"] for r in InProcess(project).json("check").results] == ["pass"] * 3
