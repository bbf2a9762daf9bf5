"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "benchmarks",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("impl", sa.Text(), nullable=False),
        sa.Column("params", sa.JSON(), nullable=False),
        sa.Column("shapes", sa.JSON(), nullable=False),
        sa.Column("dtype", sa.Text(), nullable=False),
        sa.Column("device", sa.Text(), nullable=False),
        sa.Column("threads", WHOLE, nullable=False),
        sa.Column("timer", sa.Text(), nullable=False),
        sa.Column("hardware", sa.Text(), nullable=False),
        sa.Column("drawn", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_benchmarks"),
        sa.UniqueConstraint(
            "project", "job", "fingerprint", name="uq_benchmarks_project_job_fingerprint"
        ),
    )
    op.create_table(
        "commits",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("sha", sa.Text(), nullable=False),
        sa.Column("first_parent", sa.Text(), nullable=True),
        sa.Column("subject", sa.Text(), nullable=True),
        sa.Column("committed_at", TIME, nullable=True),
        sa.Column("position", WHOLE, nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_commits"),
        sa.UniqueConstraint("project", "sha", name="uq_commits_project_sha"),
    )
    op.create_table(
        "environments",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("hardware", sa.JSON(), nullable=False),
        sa.Column("packages", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_environments"),
        sa.UniqueConstraint("fingerprint", name="uq_environments_fingerprint"),
    )
    op.create_table(
        "imports",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("file_name", sa.Text(), nullable=False),
        sa.Column("format", sa.Text(), nullable=False),
        sa.Column("imported_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_imports"),
        sa.UniqueConstraint("project", "digest", name="uq_imports_project_digest"),
    )
    op.create_table(
        "renames",
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("former", sa.Text(), nullable=False),
        sa.Column("current", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("project", "former", name="pk_renames"),
    )
    op.create_table(
        "runs",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("suite", sa.Text(), nullable=True),
        sa.Column("seed", WHOLE, nullable=True),
        sa.Column("planned", WHOLE, nullable=False),
        sa.Column("started_at", TIME, nullable=False),
        sa.Column("finished_at", TIME, nullable=True),
        sa.Column("commit_id", WHOLE, nullable=True),
        sa.Column("branch", sa.Text(), nullable=True),
        sa.Column("dirty", sa.Boolean(), nullable=False),
        sa.Column("pull_request", sa.Text(), nullable=True),
        sa.Column("import_id", WHOLE, nullable=True),
        sa.Column("options", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["commit_id"], ["commits.id"], name="fk_runs_commit_id"),
        sa.ForeignKeyConstraint(
            ["import_id"], ["imports.id"], name="fk_runs_import_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
        sa.UniqueConstraint("uid", name="uq_runs_uid"),
    )
    op.create_index("ix_runs_commit_id", "runs", ["commit_id"])
    op.create_index("ix_runs_project_started_at", "runs", ["project", "started_at"])
    op.create_table(
        "series",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("benchmark_id", WHOLE, nullable=False),
        sa.Column("metric", sa.Text(), nullable=False),
        sa.Column("unit", sa.Text(), nullable=False),
        sa.Column("direction", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["benchmark_id"], ["benchmarks.id"], name="fk_series_benchmark_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_series"),
        sa.UniqueConstraint("benchmark_id", "metric", name="uq_series_benchmark_id_metric"),
    )
    op.create_table(
        "comparisons",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("base_run_id", WHOLE, nullable=False),
        sa.Column("head_run_id", WHOLE, nullable=False),
        sa.ForeignKeyConstraint(
            ["base_run_id"], ["runs.id"], name="fk_comparisons_base_run_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["head_run_id"], ["runs.id"], name="fk_comparisons_head_run_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_comparisons"),
    )
    op.create_table(
        "results",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("run_id", WHOLE, nullable=False),
        sa.Column("benchmark_id", WHOLE, nullable=False),
        sa.Column("environment_id", WHOLE, nullable=True),
        sa.Column("case_id", sa.Text(), nullable=False),
        sa.Column("hardware", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("known", sa.Boolean(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("duration", sa.Double(), nullable=False),
        sa.Column("stored_at", TIME, nullable=False),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["benchmark_id"], ["benchmarks.id"], name="fk_results_benchmark_id"
        ),
        sa.ForeignKeyConstraint(
            ["environment_id"], ["environments.id"], name="fk_results_environment_id"
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name="fk_results_run_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_results"),
        sa.UniqueConstraint(
            "run_id", "case_id", "hardware", name="uq_results_run_id_case_id_hardware"
        ),
    )
    op.create_index("ix_results_benchmark_id", "results", ["benchmark_id"])
    op.create_index("ix_results_case_id", "results", ["case_id"])
    op.create_table(
        "run_environments",
        sa.Column("run_id", WHOLE, nullable=False),
        sa.Column("environment_id", WHOLE, nullable=False),
        sa.ForeignKeyConstraint(
            ["environment_id"], ["environments.id"], name="fk_run_environments_environment_id"
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name="fk_run_environments_run_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "environment_id", name="pk_run_environments"),
    )
    op.create_table(
        "alerts",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("opened_at", TIME, nullable=False),
        sa.Column("last_good_commit_id", WHOLE, nullable=True),
        sa.Column("first_bad_commit_id", WHOLE, nullable=True),
        sa.Column("culprit_commit_id", WHOLE, nullable=True),
        sa.Column("comparison_id", WHOLE, nullable=True),
        sa.Column("notified_at", TIME, nullable=True),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["comparison_id"], ["comparisons.id"], name="fk_alerts_comparison_id"
        ),
        sa.ForeignKeyConstraint(
            ["culprit_commit_id"], ["commits.id"], name="fk_alerts_culprit_commit_id"
        ),
        sa.ForeignKeyConstraint(
            ["first_bad_commit_id"], ["commits.id"], name="fk_alerts_first_bad_commit_id"
        ),
        sa.ForeignKeyConstraint(
            ["last_good_commit_id"], ["commits.id"], name="fk_alerts_last_good_commit_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_alerts"),
        sa.UniqueConstraint("project", "cause", name="uq_alerts_project_cause"),
    )
    op.create_table(
        "measurements",
        sa.Column("result_id", WHOLE, nullable=False),
        sa.Column("series_id", WHOLE, nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("low", sa.Double(), nullable=True),
        sa.Column("high", sa.Double(), nullable=True),
        sa.Column("samples", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(
            ["result_id"], ["results.id"], name="fk_measurements_result_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name="fk_measurements_series_id"),
        sa.PrimaryKeyConstraint("result_id", "series_id", name="pk_measurements"),
    )
    op.create_index("ix_measurements_series_id", "measurements", ["series_id"])
    op.create_table(
        "verdicts",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("comparison_id", WHOLE, nullable=False),
        sa.Column("base_result_id", WHOLE, nullable=True),
        sa.Column("head_result_id", WHOLE, nullable=True),
        sa.Column("metric", sa.Text(), nullable=True),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("threshold", sa.Double(), nullable=True),
        sa.Column("ratio", sa.Double(), nullable=True),
        sa.Column("low", sa.Double(), nullable=True),
        sa.Column("high", sa.Double(), nullable=True),
        sa.Column("samples", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(
            ["base_result_id"],
            ["results.id"],
            name="fk_verdicts_base_result_id",
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["comparison_id"],
            ["comparisons.id"],
            name="fk_verdicts_comparison_id",
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["head_result_id"],
            ["results.id"],
            name="fk_verdicts_head_result_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_verdicts"),
    )
    op.create_index("ix_verdicts_comparison_id", "verdicts", ["comparison_id"])
    op.create_table(
        "alert_events",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("alert_id", WHOLE, nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("state", sa.Text(), nullable=True),
        sa.Column("note", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["alert_id"], ["alerts.id"], name="fk_alert_events_alert_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_alert_events"),
    )
    op.create_index("ix_alert_events_alert_id", "alert_events", ["alert_id"])
    op.create_table(
        "changes",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("alert_id", WHOLE, nullable=False),
        sa.Column("benchmark_id", WHOLE, nullable=False),
        sa.Column("series_id", WHOLE, nullable=True),
        sa.Column("before_run_id", WHOLE, nullable=False),
        sa.Column("after_run_id", WHOLE, nullable=False),
        sa.Column("before", sa.Double(), nullable=True),
        sa.Column("after", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["after_run_id"], ["runs.id"], name="fk_changes_after_run_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["alert_id"], ["alerts.id"], name="fk_changes_alert_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["before_run_id"], ["runs.id"], name="fk_changes_before_run_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["benchmark_id"], ["benchmarks.id"], name="fk_changes_benchmark_id"
        ),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name="fk_changes_series_id"),
        sa.PrimaryKeyConstraint("id", name="pk_changes"),
    )
    op.create_index("ix_changes_alert_id", "changes", ["alert_id"])
    op.create_index("ix_changes_benchmark_id", "changes", ["benchmark_id"])
