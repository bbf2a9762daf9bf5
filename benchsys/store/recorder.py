"""Storing results as they arrive, and keeping them on disk while the database is away."""

import contextlib
import logging
import os
import queue
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from benchsys.spec.result import Result
from benchsys.store.database import Database, UnavailableError
from benchsys.store.liveness import HEARTBEAT_SECONDS
from benchsys.store.writing import Batch, beat, store

_LOG = logging.getLogger(__name__)
_BATCH = TypeAdapter(Batch)
_BATCH_SIZE = 1000
_GATHER_SECONDS = 0.1
_RETRY_SECONDS = 2.0


def deliver(
    database: Database, spool: Path, stored: Callable[[Batch, list[int]], None] | None = None
) -> None:
    """Store the batches that wait in the spool, oldest first. Those of other databases stay."""
    for file in sorted(spool.glob("*.json")):
        with contextlib.suppress(FileNotFoundError):  # another run delivered it meanwhile
            try:
                batch = _BATCH.validate_json(file.read_bytes())
            except ValidationError:  # it would stop every later run
                kept = file.rename(file.with_suffix(".damaged"))
                _LOG.warning("warning: %s is damaged, so its results are not stored", kept)
                continue
            if (ids := store(database, batch)) is not None:
                if stored:
                    stored(batch, ids)
                file.unlink()


class Recorder:
    """Writes from a thread of its own, so that a slow database never holds the workers up."""

    def __init__(
        self,
        database: Database,
        run_uid: str,
        spool: Path,
        nodes: Mapping[str, dict[str, Any]],
        warn: Callable[[str], None],
    ) -> None:
        self._database, self._run_uid, self._spool, self._warn = database, run_uid, spool, warn
        self._arrivals: queue.SimpleQueue[Result | str] = queue.SimpleQueue()
        self._nodes = nodes
        self._failure: UnavailableError | None = None
        self._retry_at, self._beaten = 0.0, time.monotonic()
        self._held: list[Batch] = []
        """Those that neither the database nor the spool has taken yet, oldest first."""
        self._spool_failure = ""
        self.ids: dict[tuple[str, str], int] = {}
        """Of the stored results, by case id and hardware class."""
        self._thread = ThreadPoolExecutor(1)
        self._writing = self._thread.submit(self._write_until_closed)

    def add(self, result: Result) -> None:
        if self._writing.done():
            self._writing.result()  # raises what ended it
        self._arrivals.put(result)

    def close(self, state: str) -> None:
        """Store or spool the rest, with the run's final state."""
        self._arrivals.put(state)
        self._thread.shutdown()
        self._writing.result()

    def wait(self, seconds: float) -> None:
        """After closing, give the database this long to take what was spooled."""
        deadline = time.monotonic() + seconds
        while self._failure and time.monotonic() < deadline:
            time.sleep(_GATHER_SECONDS)
            self._catch_up()
        if self._failure and (lost := sum(len(batch.results) for batch in self._held)):
            raise UnavailableError(
                f"{self._failure}. {lost:,} of the results cannot wait in {self._spool} either "
                f"({self._spool_failure}); `benchsys run --resume` measures them again"
            )
        if self._failure:
            raise UnavailableError(
                f"{self._failure}. The results wait in {self._spool}; the next run stores them"
            )

    def _write_until_closed(self) -> None:
        state = None
        while state is None:
            results: list[Result] = []
            while len(results) < _BATCH_SIZE and state is None and not self._arrivals.empty():
                arrival = self._arrivals.get()
                if isinstance(arrival, str):
                    state = arrival
                else:
                    results.append(arrival)
            self._catch_up()
            if results or state:
                nodes = {r.node: self._nodes[r.node] for r in results if r.node in self._nodes}
                self._write(Batch(self._run_uid, results, nodes, state))
            if len(results) < _BATCH_SIZE and state is None:
                self._beat()
                time.sleep(_GATHER_SECONDS)

    def _beat(self) -> None:
        if self._failure is None and time.monotonic() - self._beaten >= HEARTBEAT_SECONDS:
            self._beaten = time.monotonic()
            with contextlib.suppress(UnavailableError):  # the next result finds that out
                beat(self._database, self._run_uid)

    def _write(self, batch: Batch) -> None:
        try:
            if self._failure is None:
                if (ids := store(self._database, batch)) is None:
                    raise UnavailableError(f"the database {self._database.name} has lost this run")
                self._stored(batch, ids)
                return
        except UnavailableError as error:
            self._warn(f"{error}; results wait until it is back")
            self._failure = error
        self._held.append(batch)
        self._spool_held()

    def _spool_held(self) -> None:
        """A full disk is often the store's and the spool's at once."""
        while self._held:
            partial = self._spool / f"{time.time_ns()}-{self._run_uid}.partial"
            try:
                self._spool.mkdir(parents=True, exist_ok=True)
                with partial.open("wb") as file:
                    file.write(_BATCH.dump_json(self._held[0]))
                    file.flush()
                    os.fsync(file.fileno())
                partial.rename(partial.with_suffix(".json"))
            except OSError as error:
                self._spool_failure = error.strerror or str(error)
                with contextlib.suppress(OSError):
                    partial.unlink()
                return
            del self._held[0]

    def _catch_up(self) -> None:
        if self._failure and time.monotonic() > self._retry_at:
            with contextlib.suppress(UnavailableError):
                deliver(self._database, self._spool, self._stored)
                while self._held and (ids := store(self._database, self._held[0])) is not None:
                    self._stored(self._held.pop(0), ids)
            self._spool_held()
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            if not self._held and not any(self._spool.glob(f"*-{self._run_uid}.json")):
                self._failure = None

    def _stored(self, batch: Batch, ids: list[int]) -> None:
        if batch.run_uid == self._run_uid:
            for result, number in zip(batch.results, ids, strict=True):
                self.ids[result.case.id, result.hardware] = number
