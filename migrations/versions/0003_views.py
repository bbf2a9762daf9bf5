"""Views for Grafana and ad-hoc queries.

A later migration that rebuilds a table or retypes a column under them must drop them first.
"""

from alembic import op

revision = "0003"
down_revision = "0002"

MEASUREMENTS = """
CREATE VIEW v_measurements AS
SELECT runs.project, b.job, b.impl, b.dtype, CAST(b.params AS TEXT) AS params, b.device, b.threads,
       b.hardware, s.metric, m.value, s.unit, m.low, m.high, s.direction,
       c.sha AS commit_sha, c.committed_at, runs.started_at AS time, runs.branch, runs.dirty,
       runs.pull_request, runs.ordinal,
       (runs.ordinal IS NOT NULL AND r.status IN ('pass', 'imprecise') AND NOT b.drawn)
           AS in_history,
       r.status, r.known, r.message, e.node,
       b.kind, b.version, CAST(b.shapes AS TEXT) AS shapes, b.timer, r.case_id,
       m.series_id, r.id AS result_id, r.run_id, runs.uid AS run_uid
FROM results r
JOIN runs ON runs.id = r.run_id
JOIN benchmarks b ON b.id = r.benchmark_id
LEFT JOIN measurements m ON m.result_id = r.id
LEFT JOIN series s ON s.id = m.series_id
LEFT JOIN commits c ON c.id = runs.commit_id
LEFT JOIN environments e ON e.id = r.environment_id
WHERE runs.kind <> 'comparison'
"""

ALERTS = """
CREATE VIEW v_alerts AS
SELECT a.project, a.id AS alert_id, a.state, a.opened_at,
       good.sha AS last_good_sha, bad.sha AS first_bad_sha, culprit.sha AS culprit_sha,
       ch.kind, ch.state AS change_state, runs.started_at AS time,
       b.job, b.impl, b.dtype, CAST(b.params AS TEXT) AS params, b.device, b.threads, b.hardware,
       s.metric, s.unit, ch."before" AS value_before, ch."after" AS value_after,
       ch."after" / NULLIF(ch."before", 0) AS ratio, ch.series_id
FROM alerts a
LEFT JOIN changes ch ON ch.alert_id = a.id
LEFT JOIN benchmarks b ON b.id = ch.benchmark_id
LEFT JOIN series s ON s.id = ch.series_id
LEFT JOIN runs ON runs.id = ch.after_run_id
LEFT JOIN commits good ON good.id = a.last_good_commit_id
LEFT JOIN commits bad ON bad.id = a.first_bad_commit_id
LEFT JOIN commits culprit ON culprit.id = a.culprit_commit_id
"""

COMPARISONS = """
CREATE VIEW v_comparisons AS
SELECT head.project, cmp.id AS comparison_id, cmp.purpose, head.started_at AS time,
       head.pull_request, base_commit.sha AS base_sha, head_commit.sha AS head_sha,
       b.job, b.impl, b.dtype, CAST(b.params AS TEXT) AS params, b.device, b.threads, b.hardware,
       v.metric, v.verdict, v.ratio, v.low, v.high, v.threshold
FROM verdicts v
JOIN comparisons cmp ON cmp.id = v.comparison_id
JOIN runs base ON base.id = cmp.base_run_id
JOIN runs head ON head.id = cmp.head_run_id
LEFT JOIN commits base_commit ON base_commit.id = base.commit_id
LEFT JOIN commits head_commit ON head_commit.id = head.commit_id
LEFT JOIN results r ON r.id = COALESCE(v.head_result_id, v.base_result_id)
LEFT JOIN benchmarks b ON b.id = r.benchmark_id
"""


def upgrade() -> None:
    for view in (MEASUREMENTS, ALERTS, COMPARISONS):
        op.execute(view)
