"""Holding a sweep at a known place, and looking into its store meanwhile."""

import contextlib

from sqlalchemy import text

from benchsys.errors import NotStoredError
from benchsys.store.database import Database


class Gate:
    """Outside the project, so that opening it does not change the code that is shipped."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def reached(self):
        """The nodes on which a kernel is waiting, or has waited."""
        return sorted(path.name.removeprefix("at-") for path in self.folder.glob("at-*"))

    def open(self):
        (self.folder / "open").touch()


def waiting_job(project, quick, waiting=1, plain=False):
    """`quick` cases that pass at once, and `waiting` more that pass when the gate is open."""
    gate = Gate(project.root.parent / "gate")
    project.env["BENCHSYS_CLAIMS"] = str(gate.folder / "claims")  # it holds cores while idle
    grid = f'grid={{"n": range({quick + waiting})}}'
    waits = f"""
            gate = pathlib.Path({str(gate.folder)!r})
            while n >= {quick} and not (gate / "open").exists():
                (gate / f"at-{{os.environ.get('TEST_NODE')}}").touch()
                time.sleep(0.05)"""
    benchmark = f"""
        import os, pathlib, time, benchsys

        @benchsys.benchmark({grid})
        def held(n):{waits}
    """
    kernel = f"""
        @kernel(inputs=[Input(4)], {grid})
        def held(x):
            return x

        @held.impl("waits")
        def waits(x, n):{waits}
            return x
    """
    project.write("jobs/job.py", benchmark) if plain else project.job(kernel)
    return gate


def stored(project, address=".benchsys/results.db"):
    """(id, run, case id, status) of every stored result."""
    try:
        database = Database(address, project.root, create=False)
    except NotStoredError:
        return []
    with contextlib.closing(database), database.transaction() as connection:
        query = text("SELECT id, run_id, case_id, status FROM results ORDER BY id")
        return [tuple(row) for row in connection.execute(query)]
