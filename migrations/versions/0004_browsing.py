"""Indexes that give a run's totals and a benchmark's history without reading the results."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.drop_index("ix_results_benchmark_id", "results")
    for columns in (["benchmark_id", "run_id"], ["run_id", "status", "known", "benchmark_id"]):
        op.create_index(f"ix_results_{'_'.join(columns)}", "results", columns)
