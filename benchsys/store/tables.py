"""The schema. A change here needs a migration in migrations/versions."""

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class UtcTime(TypeDecorator[datetime]):
    """SQLite keeps no zone, so times go in as UTC and come out marked as such."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


Key = Annotated[int, mapped_column(primary_key=True)]


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        int: BigInteger().with_variant(Integer, "sqlite"),  # only INTEGER keys count by themselves
        float: Double,
        str: Text,
        datetime: UtcTime,
        dict[str, Any]: JSON,
        list[Any]: JSON(none_as_null=True),
    }


def _owned_by(table: str, **options: Any) -> Any:
    return mapped_column(ForeignKey(f"{table}.id", ondelete="CASCADE"), **options)


def _details() -> Any:
    """Never holds the id of a row, which an export to another store would not keep."""
    return mapped_column(server_default="{}")


class Project(Base):
    __tablename__ = "projects"

    id: Mapped[Key]
    name: Mapped[str] = mapped_column(unique=True)
    repository: Mapped[str | None]
    """The web address of its repository."""
    detected_at: Mapped[datetime | None]
    forge: Mapped[str | None]
    """The kind of its code host, if the settings name it."""
    scanned: Mapped[list[Any] | None]
    """A mark for each run that the last detection saw."""


class Commit(Base):
    __tablename__ = "commits"
    __table_args__ = (UniqueConstraint("project", "sha"),)

    id: Mapped[Key]
    project: Mapped[str]
    sha: Mapped[str]
    first_parent: Mapped[str | None]
    subject: Mapped[str | None]
    committed_at: Mapped[datetime | None]
    position: Mapped[int | None]
    """Its first-parent position on the tracked branch; NULL outside the history."""


class Run(Base):
    __tablename__ = "runs"
    __table_args__ = (Index(None, "project", "started_at"), Index(None, "project", "ordinal"))

    id: Mapped[Key]
    uid: Mapped[str] = mapped_column(unique=True)
    """The same in every database that the run is copied to."""
    project: Mapped[str]
    kind: Mapped[str]
    """sweep, comparison or import."""
    state: Mapped[str]
    """running, finished, incomplete or interrupted."""
    suite: Mapped[str | None]
    seed: Mapped[int | None]
    planned: Mapped[int]
    started_at: Mapped[datetime]
    finished_at: Mapped[datetime | None]
    commit_id: Mapped[int | None] = mapped_column(ForeignKey("commits.id"), index=True)
    branch: Mapped[str | None]
    dirty: Mapped[bool]
    pull_request: Mapped[str | None]
    import_id: Mapped[int | None] = _owned_by("imports")
    options: Mapped[dict[str, Any]]
    """What was asked for, so that the run can be resumed."""
    ordinal: Mapped[int | None]
    """Its place in the project's history; NULL outside it."""


class Environment(Base):
    """A node with its hardware and its package versions, as a run found it."""

    __tablename__ = "environments"

    id: Mapped[Key]
    fingerprint: Mapped[str] = mapped_column(unique=True)
    node: Mapped[str]
    hardware: Mapped[dict[str, Any]]
    packages: Mapped[dict[str, Any]]


class RunEnvironment(Base):
    __tablename__ = "run_environments"

    run_id: Mapped[int] = _owned_by("runs", primary_key=True)
    environment_id: Mapped[int] = mapped_column(ForeignKey("environments.id"), primary_key=True)


class Benchmark(Base):
    """A case on a hardware class: a series' identity, but for the metric."""

    __tablename__ = "benchmarks"
    __table_args__ = (UniqueConstraint("project", "job", "fingerprint"),)

    id: Mapped[Key]
    project: Mapped[str]
    job: Mapped[str]
    fingerprint: Mapped[str]
    """Of the columns below."""
    kind: Mapped[str]
    version: Mapped[str]
    impl: Mapped[str]
    params: Mapped[dict[str, Any]]
    shapes: Mapped[list[Any]]
    dtype: Mapped[str]
    device: Mapped[str]
    threads: Mapped[int]
    timer: Mapped[str]
    hardware: Mapped[str]
    drawn: Mapped[bool]
    """From a sampler: checked once, and not followed over time."""


class Rename(Base):
    __tablename__ = "renames"

    project: Mapped[str] = mapped_column(primary_key=True)
    former: Mapped[str] = mapped_column(primary_key=True)
    current: Mapped[str]


class Series(Base):
    __tablename__ = "series"
    __table_args__ = (UniqueConstraint("benchmark_id", "metric"),)

    id: Mapped[Key]
    benchmark_id: Mapped[int] = _owned_by("benchmarks")
    metric: Mapped[str]
    unit: Mapped[str]
    direction: Mapped[str]
    """Which way is better: lower, higher or none."""


class Result(Base):
    __tablename__ = "results"
    __table_args__ = (
        UniqueConstraint("run_id", "case_id", "hardware"),
        Index(None, "benchmark_id", "run_id"),
        Index(None, "run_id", "status", "known", "benchmark_id"),
    )

    id: Mapped[Key]
    run_id: Mapped[int] = _owned_by("runs")
    benchmark_id: Mapped[int] = mapped_column(ForeignKey("benchmarks.id"))
    environment_id: Mapped[int | None] = mapped_column(ForeignKey("environments.id"))
    case_id: Mapped[str] = mapped_column(index=True)
    hardware: Mapped[str]
    status: Mapped[str]
    known: Mapped[bool]
    message: Mapped[str]
    duration: Mapped[float]
    stored_at: Mapped[datetime]
    details: Mapped[dict[str, Any]]
    """The rest of the result: the case as declared, what ran, the attempts, the log."""


class Measurement(Base):
    __tablename__ = "measurements"

    result_id: Mapped[int] = _owned_by("results", primary_key=True)
    series_id: Mapped[int] = mapped_column(ForeignKey("series.id"), primary_key=True, index=True)
    value: Mapped[float]
    low: Mapped[float | None]
    high: Mapped[float | None]
    samples: Mapped[list[Any] | None]
    """One value per process."""


class Comparison(Base):
    """Two runs that were measured in paired rounds."""

    __tablename__ = "comparisons"

    id: Mapped[Key]
    purpose: Mapped[str]
    base_run_id: Mapped[int] = _owned_by("runs")
    head_run_id: Mapped[int] = _owned_by("runs")
    details: Mapped[dict[str, Any]] = _details()


class Verdict(Base):
    __tablename__ = "verdicts"

    id: Mapped[Key]
    comparison_id: Mapped[int] = _owned_by("comparisons", index=True)
    base_result_id: Mapped[int | None] = _owned_by("results", index=True)
    head_result_id: Mapped[int | None] = _owned_by("results", index=True)
    metric: Mapped[str | None]
    verdict: Mapped[str]
    threshold: Mapped[float | None]
    ratio: Mapped[float | None]
    low: Mapped[float | None]
    high: Mapped[float | None]
    samples: Mapped[list[Any] | None]
    details: Mapped[dict[str, Any]] = _details()


class Profile(Base):
    """One side's trace. What it showed is in the verdict's details, and outlives it."""

    __tablename__ = "profiles"

    verdict_id: Mapped[int] = _owned_by("verdicts", primary_key=True)
    side: Mapped[str] = mapped_column(primary_key=True)
    size: Mapped[int]
    """The length of `trace`, which is slow to count."""
    trace: Mapped[str]
    """Gzipped JSON in Chrome's trace format, as Base64, which every export can hold."""


class Alert(Base):
    """One cause, however many series it moved."""

    __tablename__ = "alerts"
    __table_args__ = (UniqueConstraint("project", "cause"),)

    id: Mapped[Key]
    project: Mapped[str]
    cause: Mapped[str]
    state: Mapped[str]
    opened_at: Mapped[datetime]
    last_good_commit_id: Mapped[int | None] = mapped_column(ForeignKey("commits.id"))
    first_bad_commit_id: Mapped[int | None] = mapped_column(ForeignKey("commits.id"))
    culprit_commit_id: Mapped[int | None] = mapped_column(ForeignKey("commits.id"))
    comparison_id: Mapped[int | None] = mapped_column(ForeignKey("comparisons.id"))
    notified_at: Mapped[datetime | None]
    details: Mapped[dict[str, Any]]


class Change(Base):
    """A step in one series, or in a benchmark's status if it has no series."""

    __tablename__ = "changes"

    id: Mapped[Key]
    alert_id: Mapped[int] = _owned_by("alerts", index=True)
    benchmark_id: Mapped[int] = mapped_column(ForeignKey("benchmarks.id"), index=True)
    series_id: Mapped[int | None] = mapped_column(ForeignKey("series.id"))
    before_run_id: Mapped[int] = _owned_by("runs")
    after_run_id: Mapped[int] = _owned_by("runs")
    before: Mapped[float | None]
    after: Mapped[float | None]
    kind: Mapped[str] = mapped_column(server_default="step")
    """step, drift, status or vanished."""
    state: Mapped[str] = mapped_column(server_default="open")
    details: Mapped[dict[str, Any]] = _details()
    verdict_id: Mapped[int | None] = mapped_column(ForeignKey("verdicts.id"))
    """The paired measurement whose profile explains it."""


class ChangePoint(Base):
    """Every change that the last detection saw, for better or worse. It is what charts mark."""

    __tablename__ = "change_points"

    series_id: Mapped[int] = _owned_by("series", primary_key=True)
    run_id: Mapped[int] = _owned_by("runs", primary_key=True)
    """The first run after it."""
    kind: Mapped[str]
    """step, drift, or node if the whole machine moved alike."""
    before: Mapped[float]
    after: Mapped[float]


class Calibration(Base):
    """What `benchsys doctor` measured on a node. Without a node, a hardware class's limits."""

    __tablename__ = "calibrations"

    id: Mapped[Key]
    node: Mapped[str]
    hardware: Mapped[str]
    at: Mapped[datetime]
    resolution: Mapped[float | None]
    """The smallest relative change that a comparison resolves there."""
    details: Mapped[dict[str, Any]]


class AlertEvent(Base):
    """A change of state, a note, or both."""

    __tablename__ = "alert_events"

    id: Mapped[Key]
    alert_id: Mapped[int] = _owned_by("alerts", index=True)
    at: Mapped[datetime]
    state: Mapped[str | None]
    note: Mapped[str | None]


class Import(Base):
    """A file of another tool's results; its digest keeps it from being imported twice."""

    __tablename__ = "imports"
    __table_args__ = (UniqueConstraint("project", "digest"),)

    id: Mapped[Key]
    project: Mapped[str]
    digest: Mapped[str]
    file_name: Mapped[str]
    format: Mapped[str]
    imported_at: Mapped[datetime]
