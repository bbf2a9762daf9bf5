BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0006');
CREATE TABLE alert_events (
	id INTEGER NOT NULL, 
	alert_id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	state TEXT, 
	note TEXT, 
	CONSTRAINT pk_alert_events PRIMARY KEY (id), 
	CONSTRAINT fk_alert_events_alert_id FOREIGN KEY(alert_id) REFERENCES alerts (id) ON DELETE CASCADE
);
INSERT INTO "alert_events" VALUES(1,1,'2024-05-01 12:00:00.123456',NULL,'=cmd|'' /C calc''!A0; "x",
%s :y \N 😀');
INSERT INTO "alert_events" VALUES(2,1,'2024-05-01 12:00:00.123456',NULL,'=cmd|'' /C calc''!A0; "x",
%s :y \N 😀');
CREATE TABLE alerts (
	id INTEGER NOT NULL, 
	project TEXT NOT NULL, 
	cause TEXT NOT NULL, 
	state TEXT NOT NULL, 
	opened_at DATETIME NOT NULL, 
	last_good_commit_id INTEGER, 
	first_bad_commit_id INTEGER, 
	culprit_commit_id INTEGER, 
	comparison_id INTEGER, 
	notified_at DATETIME, 
	details JSON NOT NULL, 
	CONSTRAINT pk_alerts PRIMARY KEY (id), 
	CONSTRAINT fk_alerts_comparison_id FOREIGN KEY(comparison_id) REFERENCES comparisons (id), 
	CONSTRAINT fk_alerts_culprit_commit_id FOREIGN KEY(culprit_commit_id) REFERENCES commits (id), 
	CONSTRAINT fk_alerts_first_bad_commit_id FOREIGN KEY(first_bad_commit_id) REFERENCES commits (id), 
	CONSTRAINT fk_alerts_last_good_commit_id FOREIGN KEY(last_good_commit_id) REFERENCES commits (id), 
	CONSTRAINT uq_alerts_project_cause UNIQUE (project, cause)
);
INSERT INTO "alerts" VALUES(1,'default','step:1','acknowledged','2024-05-01 12:00:00.123456',NULL,NULL,2,1,NULL,'{"why": "=cmd|'' /C calc''!A0; \"x\",\r\n%s :y \\N \ud83d\ude00"}');
CREATE TABLE benchmarks (
	id INTEGER NOT NULL, 
	project TEXT NOT NULL, 
	job TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	version TEXT NOT NULL, 
	impl TEXT NOT NULL, 
	params JSON NOT NULL, 
	shapes JSON NOT NULL, 
	dtype TEXT NOT NULL, 
	device TEXT NOT NULL, 
	threads INTEGER NOT NULL, 
	timer TEXT NOT NULL, 
	hardware TEXT NOT NULL, 
	drawn BOOLEAN NOT NULL, 
	CONSTRAINT pk_benchmarks PRIMARY KEY (id), 
	CONSTRAINT uq_benchmarks_project_job_fingerprint UNIQUE (project, job, fingerprint)
);
INSERT INTO "benchmarks" VALUES(1,'default','relu','7e8433ec910182e28a13b413757d21696f93a1eee15fa7afd52dd3fa692e7f56','kernel','1','mine','{"n": 3}','[[3]]','','cpu',1,'event','cpu A',0);
INSERT INTO "benchmarks" VALUES(2,'default','=cmd|'' /C calc''!A0; "x",
%s :y \N 😀','7e8433ec910182e28a13b413757d21696f93a1eee15fa7afd52dd3fa692e7f56','kernel','1','mine','{"n": 3}','[[3]]','','cpu',1,'event','cpu A',0);
CREATE TABLE calibrations (
	id INTEGER NOT NULL, 
	node TEXT NOT NULL, 
	hardware TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	resolution DOUBLE, 
	details JSON NOT NULL, 
	CONSTRAINT pk_calibrations PRIMARY KEY (id)
);
INSERT INTO "calibrations" VALUES(1,'default','cpu A','2024-05-01 12:00:00.123456',NULL,'{"cv": 0.01}');
CREATE TABLE change_points (
	series_id INTEGER NOT NULL, 
	run_id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	"before" DOUBLE NOT NULL, 
	"after" DOUBLE NOT NULL, 
	CONSTRAINT pk_change_points PRIMARY KEY (series_id, run_id), 
	CONSTRAINT fk_change_points_series_id FOREIGN KEY(series_id) REFERENCES series (id) ON DELETE CASCADE, 
	CONSTRAINT fk_change_points_run_id FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "change_points" VALUES(1,2,'step',0.3,0.6);
CREATE TABLE changes (
	id INTEGER NOT NULL, 
	alert_id INTEGER NOT NULL, 
	benchmark_id INTEGER NOT NULL, 
	series_id INTEGER, 
	before_run_id INTEGER NOT NULL, 
	after_run_id INTEGER NOT NULL, 
	"before" DOUBLE, 
	"after" DOUBLE, details JSON DEFAULT '{}' NOT NULL, kind TEXT DEFAULT 'step' NOT NULL, state TEXT DEFAULT 'open' NOT NULL, verdict_id INTEGER CONSTRAINT fk_changes_verdict_id REFERENCES verdicts (id), 
	CONSTRAINT pk_changes PRIMARY KEY (id), 
	CONSTRAINT fk_changes_after_run_id FOREIGN KEY(after_run_id) REFERENCES runs (id) ON DELETE CASCADE, 
	CONSTRAINT fk_changes_alert_id FOREIGN KEY(alert_id) REFERENCES alerts (id) ON DELETE CASCADE, 
	CONSTRAINT fk_changes_before_run_id FOREIGN KEY(before_run_id) REFERENCES runs (id) ON DELETE CASCADE, 
	CONSTRAINT fk_changes_benchmark_id FOREIGN KEY(benchmark_id) REFERENCES benchmarks (id), 
	CONSTRAINT fk_changes_series_id FOREIGN KEY(series_id) REFERENCES series (id)
);
INSERT INTO "changes" VALUES(1,1,1,1,1,2,0.3,0.6,'{}','step','open',1);
CREATE TABLE commits (
	id INTEGER NOT NULL, 
	project TEXT NOT NULL, 
	sha TEXT NOT NULL, 
	first_parent TEXT, 
	subject TEXT, 
	committed_at DATETIME, 
	position INTEGER, 
	CONSTRAINT pk_commits PRIMARY KEY (id), 
	CONSTRAINT uq_commits_project_sha UNIQUE (project, sha)
);
INSERT INTO "commits" VALUES(1,'default','0000000000000000000000000000000000000000',NULL,'=cmd|'' /C calc''!A0; "x",
%s :y \N 😀','2024-05-01 12:00:00.123456',NULL);
INSERT INTO "commits" VALUES(2,'default','0101010101010101010101010101010101010101',NULL,'=cmd|'' /C calc''!A0; "x",
%s :y \N 😀','2024-05-02 12:00:00.123456',NULL);
CREATE TABLE comparisons (
	id INTEGER NOT NULL, 
	purpose TEXT NOT NULL, 
	base_run_id INTEGER NOT NULL, 
	head_run_id INTEGER NOT NULL, details JSON DEFAULT '{}' NOT NULL, 
	CONSTRAINT pk_comparisons PRIMARY KEY (id), 
	CONSTRAINT fk_comparisons_base_run_id FOREIGN KEY(base_run_id) REFERENCES runs (id) ON DELETE CASCADE, 
	CONSTRAINT fk_comparisons_head_run_id FOREIGN KEY(head_run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "comparisons" VALUES(1,'confirm',3,4,'{}');
CREATE TABLE environments (
	id INTEGER NOT NULL, 
	fingerprint TEXT NOT NULL, 
	node TEXT NOT NULL, 
	hardware JSON NOT NULL, 
	packages JSON NOT NULL, 
	CONSTRAINT pk_environments PRIMARY KEY (id), 
	CONSTRAINT uq_environments_fingerprint UNIQUE (fingerprint)
);
INSERT INTO "environments" VALUES(1,'89a343550ede2aa8068a5312dec5b9a48be9d11af33f2e0e9d7eca55c3de07b3','one','{"cpu": "cpu A"}','{"torch": "2.13.0"}');
CREATE TABLE imports (
	id INTEGER NOT NULL, 
	project TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	file_name TEXT NOT NULL, 
	format TEXT NOT NULL, 
	imported_at DATETIME NOT NULL, 
	CONSTRAINT pk_imports PRIMARY KEY (id), 
	CONSTRAINT uq_imports_project_digest UNIQUE (project, digest)
);
INSERT INTO "imports" VALUES(1,'default','d','a.csv','csv','2024-05-01 12:00:00.123456');
CREATE TABLE measurements (
	result_id INTEGER NOT NULL, 
	series_id INTEGER NOT NULL, 
	value DOUBLE NOT NULL, 
	low DOUBLE, 
	high DOUBLE, 
	samples JSON, 
	CONSTRAINT pk_measurements PRIMARY KEY (result_id, series_id), 
	CONSTRAINT fk_measurements_result_id FOREIGN KEY(result_id) REFERENCES results (id) ON DELETE CASCADE, 
	CONSTRAINT fk_measurements_series_id FOREIGN KEY(series_id) REFERENCES series (id)
);
INSERT INTO "measurements" VALUES(1,1,3.00000000000000044408e-01,0.25,0.5,'[0.25, 0.3, 0.5]');
INSERT INTO "measurements" VALUES(1,2,2.0,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(3,1,0.6,0.25,0.5,'[0.25, 0.3, 0.5]');
INSERT INTO "measurements" VALUES(3,2,1.0,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(4,1,3.00000000000000044408e-01,0.25,0.5,'[0.25, 0.3, 0.5]');
INSERT INTO "measurements" VALUES(4,2,2.0,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(5,1,3.00000000000000044408e-01,0.25,0.5,'[0.25, 0.3, 0.5]');
INSERT INTO "measurements" VALUES(5,2,2.0,NULL,NULL,NULL);
CREATE TABLE profiles (
	verdict_id INTEGER NOT NULL, 
	side TEXT NOT NULL, 
	size INTEGER NOT NULL, 
	trace TEXT NOT NULL, 
	CONSTRAINT pk_profiles PRIMARY KEY (verdict_id, side), 
	CONSTRAINT fk_profiles_verdict_id FOREIGN KEY(verdict_id) REFERENCES verdicts (id) ON DELETE CASCADE
);
INSERT INTO "profiles" VALUES(1,'head',52,'H4sIAAAAAAACA6tWKilKTE51LUvNKylWslKIjq0FANfeUa8TAAAA');
CREATE TABLE projects (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	repository TEXT, 
	detected_at DATETIME, forge TEXT, scanned JSON, 
	CONSTRAINT pk_projects PRIMARY KEY (id), 
	CONSTRAINT uq_projects_name UNIQUE (name)
);
INSERT INTO "projects" VALUES(1,'default','https://example.invalid/r',NULL,'gitlab','["0f"]');
CREATE TABLE renames (
	project TEXT NOT NULL, 
	former TEXT NOT NULL, 
	current TEXT NOT NULL, 
	CONSTRAINT pk_renames PRIMARY KEY (project, former)
);
INSERT INTO "renames" VALUES('default','rectify','relu');
CREATE TABLE results (
	id INTEGER NOT NULL, 
	run_id INTEGER NOT NULL, 
	benchmark_id INTEGER NOT NULL, 
	environment_id INTEGER, 
	case_id TEXT NOT NULL, 
	hardware TEXT NOT NULL, 
	status TEXT NOT NULL, 
	known BOOLEAN NOT NULL, 
	message TEXT NOT NULL, 
	duration DOUBLE NOT NULL, 
	stored_at DATETIME NOT NULL, 
	details JSON NOT NULL, 
	CONSTRAINT pk_results PRIMARY KEY (id), 
	CONSTRAINT fk_results_benchmark_id FOREIGN KEY(benchmark_id) REFERENCES benchmarks (id), 
	CONSTRAINT fk_results_environment_id FOREIGN KEY(environment_id) REFERENCES environments (id), 
	CONSTRAINT fk_results_run_id FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE, 
	CONSTRAINT uq_results_run_id_case_id_hardware UNIQUE (run_id, case_id, hardware)
);
INSERT INTO "results" VALUES(1,1,1,1,'aeacf2966051','cpu A','pass',0,'',0.0,'2026-12-31 03:34:34.877021','{"case": {"file": "jobs/a.py", "job": "relu", "impl": "mine", "former_names": ["rectify"], "params": {"n": 3}, "shapes": [[3]], "timer": "event"}, "log": "it printed this", "node": "one"}');
INSERT INTO "results" VALUES(2,1,2,NULL,'fc02a25536fd','cpu A','crash',1,'=cmd|'' /C calc''!A0; "x",
%s :y \N 😀',0.0,'2026-12-31 03:34:34.877122','{"case": {"file": "jobs/a.py", "job": "=cmd|'' /C calc''!A0; \"x\",\r\n%s :y \\N \ud83d\ude00", "impl": "mine", "params": {"n": 3}, "shapes": [[3]], "timer": "event", "known": "a bug"}}');
INSERT INTO "results" VALUES(3,2,1,1,'aeacf2966051','cpu A','pass',0,'',0.0,'2026-12-31 03:34:34.932925','{"case": {"file": "jobs/a.py", "job": "relu", "impl": "mine", "params": {"n": 3}, "shapes": [[3]], "timer": "event"}, "log": "it printed this", "node": "one"}');
INSERT INTO "results" VALUES(4,3,1,1,'aeacf2966051','cpu A','pass',0,'',0.0,'2026-12-31 03:34:34.948776','{"case": {"file": "jobs/a.py", "job": "relu", "impl": "mine", "params": {"n": 3}, "shapes": [[3]], "timer": "event"}, "log": "it printed this", "node": "one"}');
INSERT INTO "results" VALUES(5,4,1,1,'aeacf2966051','cpu A','pass',0,'',0.0,'2026-12-31 03:34:34.964680','{"case": {"file": "jobs/a.py", "job": "relu", "impl": "mine", "params": {"n": 3}, "shapes": [[3]], "timer": "event"}, "log": "it printed this", "node": "one"}');
CREATE TABLE run_environments (
	run_id INTEGER NOT NULL, 
	environment_id INTEGER NOT NULL, 
	CONSTRAINT pk_run_environments PRIMARY KEY (run_id, environment_id), 
	CONSTRAINT fk_run_environments_environment_id FOREIGN KEY(environment_id) REFERENCES environments (id), 
	CONSTRAINT fk_run_environments_run_id FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "run_environments" VALUES(1,1);
INSERT INTO "run_environments" VALUES(2,1);
INSERT INTO "run_environments" VALUES(3,1);
INSERT INTO "run_environments" VALUES(4,1);
CREATE TABLE runs (
	id INTEGER NOT NULL, 
	uid TEXT NOT NULL, 
	project TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	state TEXT NOT NULL, 
	suite TEXT, 
	seed INTEGER, 
	planned INTEGER NOT NULL, 
	started_at DATETIME NOT NULL, 
	finished_at DATETIME, 
	commit_id INTEGER, 
	branch TEXT, 
	dirty BOOLEAN NOT NULL, 
	pull_request TEXT, 
	import_id INTEGER, 
	options JSON NOT NULL, ordinal INTEGER, 
	CONSTRAINT pk_runs PRIMARY KEY (id), 
	CONSTRAINT fk_runs_commit_id FOREIGN KEY(commit_id) REFERENCES commits (id), 
	CONSTRAINT fk_runs_import_id FOREIGN KEY(import_id) REFERENCES imports (id) ON DELETE CASCADE, 
	CONSTRAINT uq_runs_uid UNIQUE (uid)
);
INSERT INTO "runs" VALUES(1,'d37a619d37314d25a232daaa147caa7f','default','sweep','finished','quick',9223372036854775807,0,'2024-05-01 12:00:00.123456','2026-12-31 03:34:34.901249',1,NULL,0,NULL,NULL,'{}',0);
INSERT INTO "runs" VALUES(2,'47b89582810348c594f9a3d756ab701d','default','sweep','finished','quick',9223372036854775807,0,'2024-05-02 12:00:00.123456','2026-12-31 03:34:34.939878',2,NULL,0,NULL,NULL,'{}',1);
INSERT INTO "runs" VALUES(3,'e861fed5a0bc40dcbd622f09efa64b4b','default','comparison','finished','quick',9223372036854775807,0,'2024-05-01 12:00:00.123456','2026-12-31 03:34:34.950331',1,NULL,0,NULL,NULL,'{}',NULL);
INSERT INTO "runs" VALUES(4,'d74933eead874612911b10cc0906ffa8','default','comparison','finished','quick',9223372036854775807,0,'2024-05-02 12:00:00.123456','2026-12-31 03:34:34.966104',2,NULL,0,NULL,NULL,'{}',NULL);
CREATE TABLE series (
	id INTEGER NOT NULL, 
	benchmark_id INTEGER NOT NULL, 
	metric TEXT NOT NULL, 
	unit TEXT NOT NULL, 
	direction TEXT NOT NULL, 
	CONSTRAINT pk_series PRIMARY KEY (id), 
	CONSTRAINT fk_series_benchmark_id FOREIGN KEY(benchmark_id) REFERENCES benchmarks (id) ON DELETE CASCADE, 
	CONSTRAINT uq_series_benchmark_id_metric UNIQUE (benchmark_id, metric)
);
INSERT INTO "series" VALUES(1,1,'seconds','s','lower');
INSERT INTO "series" VALUES(2,1,'speedup','ratio','higher');
CREATE TABLE verdicts (
	id INTEGER NOT NULL, 
	comparison_id INTEGER NOT NULL, 
	base_result_id INTEGER, 
	head_result_id INTEGER, 
	metric TEXT, 
	verdict TEXT NOT NULL, 
	threshold DOUBLE, 
	ratio DOUBLE, 
	low DOUBLE, 
	high DOUBLE, 
	samples JSON, details JSON DEFAULT '{}' NOT NULL, 
	CONSTRAINT pk_verdicts PRIMARY KEY (id), 
	CONSTRAINT fk_verdicts_base_result_id FOREIGN KEY(base_result_id) REFERENCES results (id) ON DELETE CASCADE, 
	CONSTRAINT fk_verdicts_comparison_id FOREIGN KEY(comparison_id) REFERENCES comparisons (id) ON DELETE CASCADE, 
	CONSTRAINT fk_verdicts_head_result_id FOREIGN KEY(head_result_id) REFERENCES results (id) ON DELETE CASCADE
);
INSERT INTO "verdicts" VALUES(1,1,4,5,'seconds','slower',NULL,2.0,NULL,NULL,'[1.9, 2.1]','{"explanation": {"causes": [{"name": "=cmd|'' /C calc''!A0; \"x\",\r\n%s :y \\N \ud83d\ude00", "head_seconds": 0.3, "head_calls": 1}], "explained": true}}');
CREATE INDEX ix_runs_commit_id ON runs (commit_id);
CREATE INDEX ix_runs_project_started_at ON runs (project, started_at);
CREATE INDEX ix_results_case_id ON results (case_id);
CREATE INDEX ix_measurements_series_id ON measurements (series_id);
CREATE INDEX ix_verdicts_comparison_id ON verdicts (comparison_id);
CREATE INDEX ix_alert_events_alert_id ON alert_events (alert_id);
CREATE INDEX ix_changes_alert_id ON changes (alert_id);
CREATE INDEX ix_changes_benchmark_id ON changes (benchmark_id);
CREATE INDEX ix_runs_project_ordinal ON runs (project, ordinal);
CREATE INDEX ix_verdicts_base_result_id ON verdicts (base_result_id);
CREATE INDEX ix_verdicts_head_result_id ON verdicts (head_result_id);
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
WHERE runs.kind <> 'comparison';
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
LEFT JOIN commits culprit ON culprit.id = a.culprit_commit_id;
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
LEFT JOIN benchmarks b ON b.id = r.benchmark_id;
CREATE INDEX ix_results_benchmark_id_run_id ON results (benchmark_id, run_id);
CREATE INDEX ix_results_run_id_status_known_benchmark_id ON results (run_id, status, known, benchmark_id);
COMMIT;
