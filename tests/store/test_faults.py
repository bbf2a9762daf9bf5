"""Stores that are damaged, full, locked, read-only or restarted."""

import contextlib
import io
import os
import random
import resource
import shutil
import sqlite3
import tempfile
import threading
import zipfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
from sqlalchemy import event, text

from benchsys.dashboards.app import create_app
from benchsys.dashboards.site import Site
from benchsys.errors import BenchsysError, UsageError
from benchsys.pipeline.stored import stored
from benchsys.revisions import shipping
from benchsys.settings import Settings
from benchsys.spec.case import Case
from benchsys.spec.result import Result, Run, Status
from benchsys.store import comparisons, profiles, reading, sqlite_file
from benchsys.store import database as opening
from benchsys.store.database import Database, UnavailableError
from benchsys.store.recorder import Recorder, deliver
from benchsys.store.writing import Batch, begin_run, store

from support.comparisons import comparison, timed
from support.nights import Nights

STORE = ".benchsys/results.db"
COMMANDS = [
    "show",
    "show --runs",
    "alerts",
    "detect",
    "notify",
    "nightly --no-sweep",
    "export --format jsonl",
    "export",
    "diff 1 2",
    "db",
    "db prune",
]


def result(number):
    case = Case(file="jobs/a.py", job="relu", impl="mine", params={"n": number})
    return Result(case, Status.PASS, metrics={"seconds": 0.5}, hardware="cpu")


def new_run():
    return Run(project="default", suite="quick", seed=7, options={})


def write(database):
    number = begin_run(database, run := new_run())
    store(database, Batch(run.uid, [result(1)], {}, "finished"))
    return number


def count(database, table="runs"):
    with database.transaction() as connection:
        return connection.scalar(text(f"SELECT count(*) FROM {table}"))


def opened(address, folder=Path()):
    return contextlib.closing(Database(str(address), folder))


def journal(file):
    with contextlib.closing(sqlite3.connect(file)) as connection:
        return connection.execute("PRAGMA journal_mode").fetchone()[0]


def fill(project, address=STORE):
    nights = Nights(project, address)
    nights.extend(a=[1.0, 1.0, "wrong"])
    nights.detect()
    nights.database.close()


@pytest.fixture
def file(store_project):
    fill(store_project)
    return store_project.root / STORE


@contextlib.contextmanager
def files_limited_to(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        with mock.patch("sys.dont_write_bytecode", True):  # an import would leave half a file
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def assert_fails(done, words):
    assert (done.code, words in done.err, "Traceback" in done.err) == (3, True, False), done


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: whole[: len(whole) // 2],
        lambda whole: random.Random(0).randbytes(len(whole)),
        lambda whole: whole[:4096] + b"\xff" * (len(whole) - 4096),
    ],
    ids=["empty", "halved", "noise", "pages"],
)
def test_a_damaged_file_stops_every_command_and_is_left_as_it_is(store_project, file, damage):
    file.write_bytes(damaged := damage(file.read_bytes()))
    for command in [*COMMANDS, "db migrate", "nightly", "serve"]:
        assert_fails(store_project.cli(*command.split()), "is damaged")
    assert file.read_bytes() == damaged
    file.unlink()
    assert store_project.cli("db", "migrate").code == 0


def test_damage_in_one_table_shows_when_that_is_read(store_project, file):
    with contextlib.closing(sqlite3.connect(file)) as raw, raw:
        raw.execute("UPDATE alerts SET details = '{\"lea'")
        (page,) = raw.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = 'results'"
        ).fetchone()
    with file.open("r+b") as raw:
        raw.seek(4096 * (page - 1))
        raw.write(bytes(4096))
    assert store_project.cli("db", "prune", "-n", "--older-than", "36500").code == 0
    for command in ("show", "alerts", "export", "nightly --no-sweep"):
        assert_fails(store_project.cli(*command.split()), "is damaged")
    with opened(file) as database:
        client = create_app(Site(database, Settings())).test_client()
        for address in ("/", "/runs/1", "/api/alerts"):
            answer = client.get(address)
            assert (answer.status_code, "is damaged" in answer.text) == (503, True)


@pytest.mark.parametrize("words", ["the file is empty", "deleted"])
def test_an_open_store_that_is_emptied_or_deleted_is_not_made_anew(file, words):
    with opened(file) as database:
        write(database)
        file.unlink() if words == "deleted" else os.truncate(file, 0)
        with pytest.raises(UnavailableError, match=words):
            write(database)
    assert not file.exists() or not file.stat().st_size


def test_a_store_whose_making_was_cut_short_is_made_by_the_next_command(tmp_path):
    with files_limited_to(0), pytest.raises(UnavailableError, match="disk"):
        Database("a.db", tmp_path)
    assert (tmp_path / "a.db").stat().st_size == 0
    with opened("a.db", tmp_path) as database:
        assert write(database) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.db"]


def test_a_locked_file_is_still_read(store_project, file, monkeypatch):
    monkeypatch.setitem(opening._SQLITE_OPTIONS, "timeout", 0.01)
    with contextlib.closing(sqlite3.connect(file)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert store_project.cli("alerts").code == 0
        assert_fails(store_project.cli("alerts", "ack", "1"), "is locked by another program")


def test_a_reader_does_not_hold_the_writer_up_and_the_file_alone_is_whole(file, monkeypatch):
    monkeypatch.setitem(opening._SQLITE_OPTIONS, "timeout", 0.01)
    with opened(file) as dashboard:
        with opened(file) as writer:
            with dashboard.transaction() as reader:
                assert reader.scalar(text("SELECT count(*) FROM runs")) == 3
                write(writer)
            assert count(dashboard) == 4
        copy = shutil.copy(file, file.with_name("copy.db"))
    with opened(copy) as database:
        assert (count(database), journal(copy)) == (4, "wal")


@pytest.mark.parametrize("kind", ["nfs4", "fuse.sshfs"])
def test_a_network_file_system_gets_no_write_ahead_log(tmp_path, monkeypatch, kind):
    for name in ("my net", "my net/local", "my network"):
        Database(f"{name}/a.db", tmp_path).close()
    (tmp_path / "link.db").symlink_to("my net/a.db")
    net = f"{tmp_path}/my\\040net"
    (mounts := tmp_path / "mounts").write_text(
        f"a / ext4 rw 0 0\nb {net} autofs rw 0 0\nc {net} {kind} rw 0 0\nd {net}/local xfs rw 0 0\n"
    )
    monkeypatch.setattr(sqlite_file, "_MOUNTS", mounts)
    modes = {"link.db": "delete", "my net/local/a.db": "wal", "my network/a.db": "wal"}
    for name, mode in modes.items():
        Database(name, tmp_path).close()
        assert journal(tmp_path / name) == mode


@contextlib.contextmanager
def without_roots_rights():
    own = os.geteuid()
    os.seteuid(own or 65534)
    try:
        yield
    finally:
        os.seteuid(own)


@pytest.mark.parametrize("modes", [(0o555, 0o444), (0o555, 0o666), (0o777, 0o444)])
def test_a_store_that_cannot_be_written_is_read_and_left_alone(file, modes):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        copy = Path(shutil.copy(file, Path(folder, "what? #1.db")))
        copy.chmod(modes[1])
        copy.parent.chmod(modes[0])
        with without_roots_rights(), opened(copy) as database:
            assert len(reading.results(database, 1)) == 1
            with pytest.raises(UnavailableError, match="read-only"):
                write(database)
        assert list(copy.parent.iterdir()) == [copy]


def test_a_full_store_loses_no_result(tmp_path):
    with opened("a.db", tmp_path) as database:
        pages = database.file.stat().st_size // 4096 + 2
        number = begin_run(database, run := new_run())

        def limit(connection, *_):
            connection.execute(f"PRAGMA max_page_count = {pages}")

        event.listen(database.engine, "checkout", limit)
        recorder = Recorder(database, run.uid, tmp_path / "spool", {}, print)
        recorder.add(replace(result(1), log="x" * 1_000_000))
        recorder.close("finished")
        with pytest.raises(UnavailableError, match=r"disk is full .* The results wait in"):
            recorder.wait(0)
        pages = 1 << 20
        deliver(database, tmp_path / "spool")
        assert len(reading.results(database, number)) == 1


def test_results_wait_in_memory_while_the_spool_is_full_too(tmp_path, monkeypatch):
    monkeypatch.setattr("benchsys.store.recorder._RETRY_SECONDS", 0)
    with opened("a.db", tmp_path) as database:
        number = begin_run(database, run := new_run())
        recorder = Recorder(database, run.uid, tmp_path / "spool", {}, lambda warning: None)
        with files_limited_to(10), pytest.raises(BenchsysError) as raised:
            for n in range(3):
                recorder.add(result(n))
            recorder.close("finished")
            recorder.wait(0)
        assert raised.match(r"disk may be full.* 3 of the results cannot wait .* --resume")
        recorder.wait(60)
        assert len(reading.results(database, number)) == len(recorder.ids) == 3
        assert reading.run(database, "default", number).state == "finished"
    assert not any((tmp_path / "spool").iterdir())


def test_a_damaged_file_in_the_spool_is_set_aside(file, caplog):
    (file.parent / "1-a.json").write_text('{"run_uid": "a", "res')
    with opened(file) as database:
        deliver(database, file.parent)
    assert (file.parent / "1-a.damaged").exists()
    assert "1-a.damaged is damaged" in caplog.text


def test_a_comparison_is_stored_whole_or_not_at_all(tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(profiles, "save", interrupt)
    with opened("a.db", tmp_path) as database:
        with pytest.raises(KeyboardInterrupt):
            comparisons.save(database, comparison(timed("a", "same", 1)))
        assert count(database) == count(database, "results") == 0


def test_a_comparison_waits_for_room(tmp_path, monkeypatch):
    with opened("a.db", tmp_path) as database, contextlib.ExitStack() as full:
        database.patience = 60
        monkeypatch.setattr(opening.time, "sleep", lambda seconds: full.close())
        full.enter_context(files_limited_to(10))
        assert stored(database, comparison(timed("a", "same", 1))).id == 1


def test_a_comparison_that_cannot_be_stored_keeps_its_report(tmp_path):
    with opened("a.db", tmp_path) as database, files_limited_to(10):
        found = stored(database, comparison(timed("a", "same", 1)))
    assert (found.exit_code, len(found.rows)) == (3, 1)
    assert "not stored" in found.problems[0]


def test_the_files_beside_a_store_are_not_shipped(store_project):
    store_project.write("job.py", "")
    with opened("a.db", store_project.root) as database:
        write(database)
        assert (store_project.root / "a.db-wal").exists()
        entries = shipping.project_entries(store_project.root, store_project.root)
        shipment = shipping.archive(entries, database.secrets)
    assert zipfile.ZipFile(io.BytesIO(shipment.archive)).namelist() == ["job.py"]


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_comparison_is_stored_once_when_the_connection_breaks_at_the_commit(
    postgres, monkeypatch, moment
):
    with opened(postgres.new_database()) as database:
        database.patience, commit = 60, database.engine.dialect.do_commit

        def breaking(connection):
            monkeypatch.undo()
            if moment == "after":
                commit(connection)
            connection.cursor().execute("SELECT pg_terminate_backend(pg_backend_pid())")

        monkeypatch.setattr(database.engine.dialect, "do_commit", breaking)
        saved = comparisons.save(database, comparison(timed("a", "same", 1)))
        assert (count(database), count(database, "verdicts")) == (2, 1)
        assert comparisons.load(database, saved.head.project, None).id == saved.id


def test_a_server_that_is_away_is_waited_for_or_named(store_project, postgres):
    fill(store_project, address := postgres.new_database())
    with opened(address) as database:
        client = create_app(Site(database, Settings())).test_client()
        postgres.stop("immediate")
        try:
            for command in COMMANDS:
                assert_fails(store_project.cli(*command.split(), "--db", address), "be reached")
            assert client.get("/").status_code == 503
        finally:
            (starting := threading.Thread(target=postgres.start)).start()
        database.patience = 60
        assert database.patiently(lambda: count(database)) == 3
        starting.join()
        assert client.get("/").status_code == 200


def test_a_read_only_server_is_read_and_sends_nothing(store_project, postgres, hosts):
    fill(store_project, address := postgres.new_database())
    read_only = "?options=-c%20default_transaction_read_only%3Don"
    store_project.write(
        "benchsys.toml", f'db = "{address}{read_only}"\nwebhook = "{hosts.url}/hook"'
    )
    for command in ("show 1", "alerts", "export --format jsonl", "db"):
        assert store_project.cli(*command.split()).code == 0
    for command in ("alerts ack 1", "detect", "notify", "nightly --no-sweep", "db prune"):
        assert_fails(store_project.cli(*command.split()), "is read-only")
    assert not hosts.messages
    empty = postgres.new_database() + read_only
    assert_fails(store_project.cli("db", "migrate", "--db", empty), "is read-only")


def test_a_server_without_unicode(postgres):
    def encoded(name):
        return postgres.new_database("-E", name, "--locale", "C", "-T", "template0")

    with pytest.raises(UsageError, match="SQL_ASCII, and benchsys needs UTF8"):
        Database(encoded("SQL_ASCII"), Path())
    with opened(encoded("LATIN1")) as database:
        write(database)
        with pytest.raises(UnavailableError, match="needs the encoding UTF8"):
            begin_run(database, replace(new_run(), project="σ"))
