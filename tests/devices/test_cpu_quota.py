"""A container's CPU quota, in control groups that are folders of the test's own."""

import itertools

import pytest

from benchsys.devices import cgroups, host
from benchsys.errors import SkipError
from benchsys.worker import claims
from benchsys.worker.claims import Claim

from support.in_process import InProcess

V1, V2 = "cgroup cgroup rw,cpuacct,cpu", "cgroup2 cgroup2 rw"


@pytest.fixture
def confine(tmp_path, monkeypatch):
    def confine(source, root, own, limits):
        """`limits` are microseconds in each 50,000, by folder below the mount."""
        top, controllers = tmp_path / "c group", "" if source == V2 else "cpu,cpuacct"
        (tmp_path / "cgroup").write_text(f"5:cpuset:/other\n0:{controllers}:{own}\n")
        point = str(top).replace(" ", "\\040")
        (tmp_path / "mountinfo").write_text(
            f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:2 / {point} rw - cgroup cgroup rw,cpuset\n"
            f"3 1 0:3 {root} {point} ro shared:4 - {source}\n"
        )
        for name, limit in limits.items():
            (folder := top / name).mkdir(parents=True, exist_ok=True)
            files = {"cpu.cfs_quota_us": limit, "cpu.cfs_period_us": 50000}
            for file, text in ({"cpu.max": f"{limit} 50000"} if source == V2 else files).items():
                (folder / file).write_text(f"{text}\n")
        return top

    monkeypatch.setattr(cgroups, "_SELF", tmp_path)
    monkeypatch.setenv("BENCHSYS_CLAIMS", str(tmp_path / "claims"))
    return confine


@pytest.mark.parametrize(
    ("source", "root", "own", "limits", "cores"),
    [
        (V2, "/", "/", {".": 125000}, 2),
        (V2, "/", "/", {".": "max"}, 8),
        (V2, "/", "/", {".": 10000}, 1),
        (V2, "/", "/", {".": 5000000}, 8),
        (V2, "/", "/pod/a:b/leaf", {"pod": 150000, "pod/a:b": 300000, "pod/a:b/leaf": "max"}, 3),
        (V2, "/", "/mine", {"mine": "max", "other": 50000}, 8),
        (V2, "/", "/../outside", {".": 50000}, 8),
        (V1, "/docker/x", "/docker/x", {".": 200000}, 4),
        (V1, "/docker/x", "/docker/x/inner", {".": 200000, "inner": 100000}, 2),
        (V1, "/", "/a/b", {".": -1, "a": 50000, "a/b": -1}, 1),
        (V1, "/", "/", {".": -1}, 8),
    ],
)
def test_the_tightest_quota_bounds_the_cores(
    confine, monkeypatch, source, root, own, limits, cores
):
    confine(source, root, own, limits)
    monkeypatch.setattr(host, "physical_cores", lambda: dict.fromkeys(range(8)))
    assert host.usable_cores() == cores


@pytest.mark.parametrize(
    ("source", "line"), [(V1, "throttled_time 1500000000"), (V2, "throttled_usec 1500000")]
)
def test_throttling_is_read_in_seconds(confine, source, line):
    (confine(source, "/", "/", {".": 50000}) / "cpu.stat").write_text(f"nr_throttled 7\n{line}\n")
    assert cgroups.cpu_quota().throttled_seconds() == 1.5


def test_all_commands_under_a_quota_share_it(confine, monkeypatch):
    def give_up():
        raise TimeoutError

    confine(V2, "/", "/", {".": 100000})
    cpu = min(host.allowed_cpus())
    monkeypatch.setattr(claims, "physical_cores", lambda: dict.fromkeys(range(8), cpu))
    with pytest.raises(SkipError, match="needs 3 cores; the CPU quota here is 2"):
        Claim(3, give_up)
    with Claim(1, give_up), Claim(1, give_up), pytest.raises(TimeoutError), Claim(1, give_up):
        pass
    with Claim(2, give_up):
        pass


def test_throttled_rounds_are_repeated_and_then_noted(confine, project, monkeypatch):
    confine(V2, "/", "/", {".": 25000})
    looks = itertools.count()
    monkeypatch.setattr(cgroups.Quota, "throttled_seconds", lambda _: 1000 * next(looks))
    project.write("jobs/job.py", "import benchsys\n@benchsys.benchmark\ndef add(): sum(range(99))")
    done = InProcess(project).json("run", "--rounds", 2, "--address", "in-process")
    assert (done.code, next(looks)) == (0, 2 * (3 + 2)), done
    assert "the CPU quota of 0.5 throttled 2 of the rounds" in done.out
