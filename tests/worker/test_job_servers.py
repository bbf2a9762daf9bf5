"""A job file is imported once, and its children are as independent as if each had imported it."""

import os

import pytest

from benchsys.worker import child, job_servers

from support.in_process import InProcess

pytestmark = pytest.mark.usefixtures("short_rounds")
RUN = ("run", "--address", "in-process", "--rounds", 2)
SIX_CASES = """
job = kernel(name="neg", inputs=lambda n: [Input(n)], grid={"n": [2, 3, 4]})(torch.neg)
job.impl("a")(torch.neg)
job.impl("b")(lambda x: -x)
"""


@pytest.fixture
def imports(project, tmp_path):
    """Job files may import `library`. Gives the number of its imports since the last call."""
    log = tmp_path / "imports"
    project.write("library.py", f"with open({str(log)!r}, 'a') as log:\n    log.write('.')")

    def count():
        found = len(log.read_text())
        log.unlink()
        return found

    return count


def statuses(done):
    return {(r["impl"], r["status"]) for r in done.results}


def test_a_library_is_imported_once_for_each_revision(project, imports):
    project.job("import library\nprint('imported')" + SIX_CASES)
    done = InProcess(project).json(*RUN)
    assert (imports(), statuses(done)) == (1, {("a", "pass"), ("b", "pass")})
    assert {r["log"] for r in done.results} == {"imported\n"}
    project.commit()
    project.write("notes.txt", "another revision")
    done = InProcess(project).json("compare", "HEAD", "-k", "n=2 a", "--threshold", "90%")
    assert (done.code, imports()) == (0, 2)


def test_on_ray_too_and_children_are_not_niced(project, imports):
    project.job(
        "import library" + SIX_CASES + f"job.impl('nice')(lambda x: -x + os.nice(0) - {os.nice(0)})"
    )
    assert {status for _, status in statuses(project.json("run", "--rounds", 2))} == {"pass"}
    assert imports() <= 4


def test_what_one_child_changes_never_reaches_another(project, imports):
    project.write("table.txt", "12345")
    project.job("""
        import library, random
        random.seed(1)
        first, table, state = random.Random(1).random(), open("table.txt", "rb", 0), torch.zeros(1)
        table.read(1)
        (torch.ones(2, requires_grad=True) * 2).sum().backward()

        job = kernel(name="neg", inputs=[Input(4, grad=True)])(torch.neg)

        def fresh(x, seen=[]):
            if not seen:
                dtype = torch.get_default_dtype()
                seen.append((random.random(), table.read(1), state.item(), dtype))
                state.add_(1), torch.set_default_dtype(torch.float16)
            assert seen == [(first, b"2", 0, torch.float32)], seen
            torch.set_default_dtype(torch.float32)
            return -x

        job.impl("first")(fresh)
        job.impl("dies")(lambda x: ctypes.string_at(0))
        job.impl("second")(fresh)
    """)
    done = InProcess(project).json("check")
    assert statuses(done) == {("first", "pass"), ("dies", "crash"), ("second", "pass")}, done
    assert imports() == 1


UNFORKABLE = {
    "leaves a thread running": """
        from concurrent.futures import ThreadPoolExecutor
        (pool := ThreadPoolExecutor(1)).submit(int).result()
        negate = lambda x: pool.submit(torch.neg, x).result()
    """,
    "leaves a process running": """
        helper = subprocess.Popen(["sleep", "60"])
        negate = lambda x: -x * (os.waitpid(helper.pid, os.WNOHANG) == (0, 0))
    """,
    "makes shared memory": """
        import mmap
        owner = mmap.mmap(-1, 8)
        def negate(x):
            if not any(owner[:]):
                owner[:] = os.getpid().to_bytes(8)
            return -x * (owner[:] == os.getpid().to_bytes(8))
    """,
    "leaves pipe:": """
        reader, writer = os.pipe()
        os.write(writer, b"once"), os.set_blocking(reader, False)
        read = __import__("functools").cache(lambda: os.read(reader, 4))
        negate = lambda x: -x * (read() == b"once")
    """,
}


@pytest.mark.parametrize("obstacle", UNFORKABLE)
def test_an_import_that_a_fork_cannot_inherit_is_repeated_in_each_child(project, obstacle):
    project.job(
        UNFORKABLE[obstacle]
        + """
        job = kernel(name="neg", inputs=[Input(4)])(torch.neg)
        job.impl("a")(negate)
        job.impl("b")(negate)
    """
    )
    done = InProcess(project).json("check", "-v", "--timeout", 20)
    assert statuses(done) == {("a", "pass"), ("b", "pass")}, done
    assert f"every child imports jobs/job.py anew, since that {obstacle}" in done.err


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_an_import_that_computes_on_several_threads(project, tmp_path):
    project.env["BENCHSYS_CLAIMS"] = str(tmp_path / "claims")
    project.job("""
        table, threads = torch.ones(1 << 20).exp(), torch.get_num_threads()
        job = kernel(name="neg", inputs=[Input(4)], threads=[1, 2])(torch.neg)
        job.impl("a")(lambda x, threads, seen=threads: -x * (seen == threads) + 0 * table.exp()[0])
    """)
    assert statuses(InProcess(project).json("check", "--timeout", 20)) == {("a", "pass")}


def test_importing_uses_up_no_time_out_but_has_a_limit_of_its_own(project, monkeypatch):
    monkeypatch.setattr(child, "IMPORT_SECONDS", 4.0)
    project.write("slow.py", "import time\ntime.sleep(2.5)")
    project.write("endless.py", "import time\ntime.sleep(99)")
    project.job("""
        job = kernel(name="neg", inputs=[Input(4)])(torch.neg)
        job.impl("slow")(lambda x: __import__("slow") and -x)
        job.impl("endless")(lambda x: __import__("endless") and -x)
    """)
    done = InProcess(project).json("check", "--timeout", 2)
    assert statuses(done) == {("slow", "pass"), ("endless", "timeout")}
    assert "still importing after 4 s" in done.one(impl="endless")["message"]


def test_idle_servers_are_ended_when_there_are_too_many(project, monkeypatch):
    monkeypatch.setattr(job_servers, "MOST_KEPT", 2)
    for name in "abcde":
        declared = f"kernel(name={name!r}, inputs=[Input(4)])(torch.neg).impl('a')(torch.neg)"
        project.job(declared, f"jobs/{name}.py")
    done = InProcess(project).json("check", "-v")
    assert (done.code, len(done.results)) == (0, 5)
    assert "ending an idle job server" in done.err


def test_only_a_file_whose_oracle_runs_is_prepared_for_the_cache(project, tmp_path):
    for name in ("chosen", "other"):
        text = f"""
            job = kernel(name={name!r}, inputs=[Input(4)])(torch.neg)
            job.impl("a")(torch.neg)
            job.prepare_for_cache = lambda: os.mkdir({str(tmp_path / name)!r}) or 1 / 0
        """
        project.job(text, f"jobs/{name}.py")
    assert InProcess(project).json("check", "-k", "chosen").one()["status"] == "pass"
    assert [(tmp_path / name).exists() for name in ("chosen", "other")] == [True, False]
