"""Runs get their place in the history; comparisons, changes and nodes get their records."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def _owner(name: str, table: str) -> sa.Column[int]:
    key = sa.ForeignKey(f"{table}.id", ondelete="CASCADE", name=f"fk_change_points_{name}")
    return sa.Column(name, WHOLE, key, nullable=False)


def upgrade() -> None:
    op.add_column("runs", sa.Column("ordinal", WHOLE))
    op.create_index("ix_runs_project_ordinal", "runs", ["project", "ordinal"])
    for table in ("comparisons", "verdicts", "changes"):
        op.add_column(table, sa.Column("details", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("changes", sa.Column("kind", sa.Text(), nullable=False, server_default="step"))
    op.add_column("changes", sa.Column("state", sa.Text(), nullable=False, server_default="open"))
    for column in ("base_result_id", "head_result_id"):
        op.create_index(f"ix_verdicts_{column}", "verdicts", [column])
    op.create_table(
        "projects",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("repository", sa.Text()),
        sa.Column("detected_at", TIME),
        sa.PrimaryKeyConstraint("id", name="pk_projects"),
        sa.UniqueConstraint("name", name="uq_projects_name"),
    )
    op.create_table(
        "change_points",
        _owner("series_id", "series"),
        _owner("run_id", "runs"),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("before", sa.Double(), nullable=False),
        sa.Column("after", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("series_id", "run_id", name="pk_change_points"),
    )
    op.create_table(
        "calibrations",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("hardware", sa.Text(), nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("resolution", sa.Double()),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_calibrations"),
    )
