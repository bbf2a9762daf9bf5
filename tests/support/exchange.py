"""The import and export commands, run in this process from a project's folder."""

import contextlib
import csv
import io
import json

from sqlalchemy import select, text

from benchsys.formats import recognition
from benchsys.formats.source import Hints
from benchsys.store.database import Database
from benchsys.store.tables import Base

from support.in_process import in_this_process
from support.project import Project


class StoreProject(Project):
    def cli(self, *arguments):
        return in_this_process(self.root, arguments, {"BENCHSYS_DB": None, "COLUMNS": "500"})

    def ok(self, *arguments):
        done = self.cli(*arguments)
        assert done.code == 0, done
        return done

    def file(self, name, content):
        """Bytes and text are written as they are, and anything else as JSON."""
        if not isinstance(content, bytes | str):
            content = json.dumps(content, indent=1)
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def take(self, content, *options, name="results.csv"):
        """Imports the content, and gives all that the store then exports."""
        self.ok("import", self.file(name, content), *options)
        return self.rows()

    def refuses(self, content, *words, name="results.csv", options=()):
        assert self.cli("import", self.file(name, content), *options).refused(name, *words)
        assert not any(self.tables().values())
        return True

    def rows(self, *options):
        out = self.ok("export", "--failures", *options).out
        return list(csv.DictReader(io.StringIO(out, newline="")))

    def store(self, address=".benchsys/results.db"):
        return contextlib.closing(Database(address, self.root))

    def tables(self, address=".benchsys/results.db"):
        with self.store(address) as database, database.transaction() as connection:
            return {
                table.name: [
                    row._asdict()
                    for row in connection.execute(select(table).order_by(*table.primary_key))
                ]
                for table in Base.metadata.sorted_tables
            }

    def query(self, sql, address=".benchsys/results.db"):
        with self.store(address) as database, database.transaction() as connection:
            return [tuple(row) for row in connection.execute(text(sql))]


def pick(rows, *columns):
    """Those columns of each row, with values as numbers."""

    def cell(row, name):
        return float(row[name]) if name in ("value", "low", "high") and row[name] else row[name]

    return [tuple(cell(row, name) for name in columns) for row in rows]


def read(path, content, **hints):
    """What a reader finds in the content, without a store."""
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return recognition.read(path, Hints(**hints), lambda path: {})


def watched(content):
    return [
        (subject.job, what.metric, value, what.unit, what.direction.value)
        for run in content.runs
        for subject, what, value, *_ in run.readings
        if what and what.direction != "none"
    ]
