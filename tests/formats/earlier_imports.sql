BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0005');
CREATE TABLE alert_events (
	id INTEGER NOT NULL, 
	alert_id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	state TEXT, 
	note TEXT, 
	CONSTRAINT pk_alert_events PRIMARY KEY (id), 
	CONSTRAINT fk_alert_events_alert_id FOREIGN KEY(alert_id) REFERENCES alerts (id) ON DELETE CASCADE
);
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
INSERT INTO "benchmarks" VALUES(1,'default','plain','9e23da87868b9930dcd88099d480d1ae8760ac6a8fa2a077d565e2fdc2a4a8be','imported','1','','{}','[]','','cpu',1,'wall','unknown',0);
INSERT INTO "benchmarks" VALUES(2,'default','train','9e23da87868b9930dcd88099d480d1ae8760ac6a8fa2a077d565e2fdc2a4a8be','imported','1','','{}','[]','','cpu',1,'wall','unknown',0);
INSERT INTO "benchmarks" VALUES(3,'default','fused','9e23da87868b9930dcd88099d480d1ae8760ac6a8fa2a077d565e2fdc2a4a8be','imported','1','','{}','[]','','cpu',1,'wall','unknown',0);
INSERT INTO "benchmarks" VALUES(4,'default','labelled','9e23da87868b9930dcd88099d480d1ae8760ac6a8fa2a077d565e2fdc2a4a8be','imported','1','','{}','[]','','cpu',1,'wall','unknown',0);
INSERT INTO "benchmarks" VALUES(5,'default','BM_Sort','a38c5a746aeebd7f484d1cc1b0c9a64ea4c303efcb60fb609835e3678fc5dfb2','imported','1','','{}','[]','','cpu',1,'wall','4 CPUs',0);
INSERT INTO "benchmarks" VALUES(6,'default','BM_Parse','a38c5a746aeebd7f484d1cc1b0c9a64ea4c303efcb60fb609835e3678fc5dfb2','imported','1','','{}','[]','','cpu',1,'wall','4 CPUs',0);
INSERT INTO "benchmarks" VALUES(7,'default','test_load','9e23da87868b9930dcd88099d480d1ae8760ac6a8fa2a077d565e2fdc2a4a8be','imported','1','','{}','[]','','cpu',1,'wall','unknown',0);
CREATE TABLE calibrations (
	id INTEGER NOT NULL, 
	node TEXT NOT NULL, 
	hardware TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	resolution DOUBLE, 
	details JSON NOT NULL, 
	CONSTRAINT pk_calibrations PRIMARY KEY (id)
);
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
INSERT INTO "commits" VALUES(1,'default','n1',NULL,NULL,NULL,NULL);
INSERT INTO "commits" VALUES(2,'default','n2',NULL,NULL,NULL,NULL);
INSERT INTO "commits" VALUES(3,'default','n3',NULL,NULL,NULL,NULL);
INSERT INTO "commits" VALUES(4,'default','n4',NULL,NULL,NULL,NULL);
CREATE TABLE comparisons (
	id INTEGER NOT NULL, 
	purpose TEXT NOT NULL, 
	base_run_id INTEGER NOT NULL, 
	head_run_id INTEGER NOT NULL, details JSON DEFAULT '{}' NOT NULL, 
	CONSTRAINT pk_comparisons PRIMARY KEY (id), 
	CONSTRAINT fk_comparisons_base_run_id FOREIGN KEY(base_run_id) REFERENCES runs (id) ON DELETE CASCADE, 
	CONSTRAINT fk_comparisons_head_run_id FOREIGN KEY(head_run_id) REFERENCES runs (id) ON DELETE CASCADE
);
CREATE TABLE environments (
	id INTEGER NOT NULL, 
	fingerprint TEXT NOT NULL, 
	node TEXT NOT NULL, 
	hardware JSON NOT NULL, 
	packages JSON NOT NULL, 
	CONSTRAINT pk_environments PRIMARY KEY (id), 
	CONSTRAINT uq_environments_fingerprint UNIQUE (fingerprint)
);
INSERT INTO "environments" VALUES(1,'6f4e56c09b25e2eca1614232150dcff7d88c102125d06f2c5fac871bc9c82a35','','{"cpu": "4 CPUs", "cores": "4"}','{}');
INSERT INTO "environments" VALUES(2,'14a8c2ae27818fe0beedc334dc44efd0dceaffc00f76f8c08e820bc12c40d249','ci-1','{"cpu": "unknown"}','{"python": "3.12.1"}');
INSERT INTO "environments" VALUES(3,'27665c19f8353b1d13ce75b021f70835a64468a741bde77f399a6e2b46209a76','ci-2','{"cpu": "unknown"}','{"python": "3.12.1"}');
INSERT INTO "environments" VALUES(4,'ab47549e58c7b19ac0e0377e7edb4733c931a916c64f9f54d0aa52c84411a859','ci-3','{"cpu": "unknown"}','{"python": "3.12.1"}');
INSERT INTO "environments" VALUES(5,'ce8628e5801489b5d4d52f8487fd40a0940a81d21e5a7f51f55abe6d83fd520b','ci-4','{"cpu": "unknown"}','{"python": "3.12.1"}');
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
INSERT INTO "imports" VALUES(1,'default','ad15d8757d413943c5b5b4d25a1523f66119eeb240ba2523b7eeed9472d68ddc','plain.csv','csv','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(2,'default','0dd73aaeb35587a078fbba266ed7336c9fbba02b4dde68e0288d3e9c936acd92','train.csv','csv','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(3,'default','cda4432ee3571371002e18cb64a853dbf2b87a50a9ca243027da36b2f65cb56d','fused.csv','csv','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(4,'default','c6309a7c9eeb0922d2b91951fef79583afbf6485fd48997bac73052db597fb8c','labelled.csv','csv','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(5,'default','da0402e0d77ced571a9901f882d03516bea52726c764e163add8f589d3a9a4d3','sort1.json','google-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(6,'default','8161745fa633afda3a8043e7b1e5d2ccf9597218a582f2bef892ccdd7622f173','json1.json','google-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(7,'default','eef6379f3f434017a881a0b8a53b7908eb6117328da1afc04dad830b11273755','xml1.json','google-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(8,'default','664aabc3781c7c650cc539c78a871afaa58119b65f74e160a6823af9511923e0','py1.json','pytest-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(9,'default','343fc6359b80b095d15e47838548a2fdc541e1c8ea988fefe9f00641a5f842d3','sort2.json','google-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(10,'default','78f5cdf969e1d1b31b7793d168e1463b46ce1f1ed847ecc8958a973f3874efd4','json2.json','google-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(11,'default','327effcdf715ab9340bcf3a88d988b8a28280086fed491bc914ab5c83a8e8b7b','xml2.json','google-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(12,'default','769da5ac5bb815c220aa794151a726fe29b241247c4d64d56f222915625dbaad','py2.json','pytest-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(13,'default','d92b7ff000126072f16d003b7bfa580d84360d75d6726e3b1533d124b9af7f38','sort3.json','google-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(14,'default','f607fea2e79eacd0882e6bf2e144faf0867db393b9c2ced4e4d935fe3f9db908','json3.json','google-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(15,'default','0d665850102f55f3c5e1121d632b844d370fad2ff2d6b6c8cd336c72967acaa2','xml3.json','google-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(16,'default','e32bd89811b49e80e2f54352a654bbfe9d5c1958a1f3c9f2f9a222a25f6967e8','py3.json','pytest-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(17,'default','82ab1ef2d451ce5e5fc11a6162f55c23068ed56b15b2b51c8faa1384f2ab13a6','sort4.json','google-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(18,'default','9f8c30ebf974dab77c07cf1fb62c6e90b5dc06b74318d43f22fe992ba526dd9c','json4.json','google-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(19,'default','0b17dec134fc03217da37e692a25a2bd87fae0b5381abdf9a1e4c565977b589e','xml4.json','google-benchmark','2026-12-31 00:54:00.348087');
INSERT INTO "imports" VALUES(20,'default','7bb64688b27a7e5e488fb076bb8e086d917db5045d82f2237ba66d8109a4df1d','py4.json','pytest-benchmark','2026-12-31 00:54:00.348087');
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
INSERT INTO "measurements" VALUES(1,1,1.1,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(2,1,1.2,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(3,1,1.3,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(4,1,1.4,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(5,2,32.0,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(5,3,901.5,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(6,2,32.0,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(6,3,902.5,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(7,2,32.0,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(7,3,903.5,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(8,2,32.0,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(8,3,904.5,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(9,4,2.1,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(10,4,2.2,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(11,4,2.3,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(12,4,2.4,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(13,5,3.1,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(14,5,3.2,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(15,5,3.3,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(16,5,3.4,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(17,6,1.00099999999999990287e-05,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(18,7,1.00099999999999990287e-05,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(19,7,8.001e-05,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(20,8,1.01,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(21,6,1.00199999999999989324e-05,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(22,7,1.00199999999999989324e-05,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(23,7,8.002e-05,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(24,8,1.02,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(25,6,1.00299999999999988361e-05,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(26,7,1.00299999999999988361e-05,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(27,7,8.003e-05,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(28,8,1.03,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(29,6,1.00399999999999987409e-05,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(30,7,1.00399999999999987409e-05,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(31,7,8.00400000000000129418e-05,NULL,NULL,NULL);
INSERT INTO "measurements" VALUES(32,8,1.04,NULL,NULL,NULL);
CREATE TABLE profiles (
	verdict_id INTEGER NOT NULL, 
	side TEXT NOT NULL, 
	size INTEGER NOT NULL, 
	trace TEXT NOT NULL, 
	CONSTRAINT pk_profiles PRIMARY KEY (verdict_id, side), 
	CONSTRAINT fk_profiles_verdict_id FOREIGN KEY(verdict_id) REFERENCES verdicts (id) ON DELETE CASCADE
);
CREATE TABLE projects (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	repository TEXT, 
	detected_at DATETIME, 
	CONSTRAINT pk_projects PRIMARY KEY (id), 
	CONSTRAINT uq_projects_name UNIQUE (name)
);
INSERT INTO "projects" VALUES(1,'default',NULL,NULL);
CREATE TABLE renames (
	project TEXT NOT NULL, 
	former TEXT NOT NULL, 
	current TEXT NOT NULL, 
	CONSTRAINT pk_renames PRIMARY KEY (project, former)
);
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
INSERT INTO "results" VALUES(1,1,1,NULL,'e23c76c67909','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"plain","kind":"imported"}}');
INSERT INTO "results" VALUES(2,2,1,NULL,'e23c76c67909','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"plain","kind":"imported"}}');
INSERT INTO "results" VALUES(3,3,1,NULL,'e23c76c67909','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"plain","kind":"imported"}}');
INSERT INTO "results" VALUES(4,4,1,NULL,'e23c76c67909','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"plain","kind":"imported"}}');
INSERT INTO "results" VALUES(5,5,2,NULL,'2c67755fa627','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"train","kind":"imported"}}');
INSERT INTO "results" VALUES(6,6,2,NULL,'2c67755fa627','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"train","kind":"imported"}}');
INSERT INTO "results" VALUES(7,7,2,NULL,'2c67755fa627','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"train","kind":"imported"}}');
INSERT INTO "results" VALUES(8,8,2,NULL,'2c67755fa627','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"train","kind":"imported"}}');
INSERT INTO "results" VALUES(9,9,3,NULL,'81f980fddd8a','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"fused","kind":"imported"}}');
INSERT INTO "results" VALUES(10,10,3,NULL,'81f980fddd8a','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"fused","kind":"imported"}}');
INSERT INTO "results" VALUES(11,11,3,NULL,'81f980fddd8a','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"fused","kind":"imported"}}');
INSERT INTO "results" VALUES(12,12,3,NULL,'81f980fddd8a','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"fused","kind":"imported"}}');
INSERT INTO "results" VALUES(13,13,4,NULL,'1914a2505730','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"labelled","kind":"imported"}}');
INSERT INTO "results" VALUES(14,14,4,NULL,'1914a2505730','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"labelled","kind":"imported"}}');
INSERT INTO "results" VALUES(15,15,4,NULL,'1914a2505730','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"labelled","kind":"imported"}}');
INSERT INTO "results" VALUES(16,16,4,NULL,'1914a2505730','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"labelled","kind":"imported"}}');
INSERT INTO "results" VALUES(17,17,5,1,'f8ff53db3ad0','4 CPUs','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"BM_Sort","kind":"imported"}}');
INSERT INTO "results" VALUES(18,18,6,1,'2ec42ef6591d','4 CPUs','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"BM_Parse","kind":"imported"}}');
INSERT INTO "results" VALUES(19,19,6,1,'2ec42ef6591d','4 CPUs','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"BM_Parse","kind":"imported"}}');
INSERT INTO "results" VALUES(20,20,7,2,'f2c76c8f86e8','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"test_load","kind":"imported"},"node":"ci-1"}');
INSERT INTO "results" VALUES(21,21,5,1,'f8ff53db3ad0','4 CPUs','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"BM_Sort","kind":"imported"}}');
INSERT INTO "results" VALUES(22,22,6,1,'2ec42ef6591d','4 CPUs','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"BM_Parse","kind":"imported"}}');
INSERT INTO "results" VALUES(23,23,6,1,'2ec42ef6591d','4 CPUs','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"BM_Parse","kind":"imported"}}');
INSERT INTO "results" VALUES(24,24,7,3,'f2c76c8f86e8','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"test_load","kind":"imported"},"node":"ci-2"}');
INSERT INTO "results" VALUES(25,25,5,1,'f8ff53db3ad0','4 CPUs','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"BM_Sort","kind":"imported"}}');
INSERT INTO "results" VALUES(26,26,6,1,'2ec42ef6591d','4 CPUs','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"BM_Parse","kind":"imported"}}');
INSERT INTO "results" VALUES(27,27,6,1,'2ec42ef6591d','4 CPUs','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"BM_Parse","kind":"imported"}}');
INSERT INTO "results" VALUES(28,28,7,4,'f2c76c8f86e8','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"test_load","kind":"imported"},"node":"ci-3"}');
INSERT INTO "results" VALUES(29,29,5,1,'f8ff53db3ad0','4 CPUs','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"BM_Sort","kind":"imported"}}');
INSERT INTO "results" VALUES(30,30,6,1,'2ec42ef6591d','4 CPUs','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"BM_Parse","kind":"imported"}}');
INSERT INTO "results" VALUES(31,31,6,1,'2ec42ef6591d','4 CPUs','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"BM_Parse","kind":"imported"}}');
INSERT INTO "results" VALUES(32,32,7,5,'f2c76c8f86e8','unknown','pass',0,'',0.0,'2026-12-31 00:54:00.348087','{"case":{"file":"","job":"test_load","kind":"imported"},"node":"ci-4"}');
CREATE TABLE run_environments (
	run_id INTEGER NOT NULL, 
	environment_id INTEGER NOT NULL, 
	CONSTRAINT pk_run_environments PRIMARY KEY (run_id, environment_id), 
	CONSTRAINT fk_run_environments_environment_id FOREIGN KEY(environment_id) REFERENCES environments (id), 
	CONSTRAINT fk_run_environments_run_id FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "run_environments" VALUES(17,1);
INSERT INTO "run_environments" VALUES(18,1);
INSERT INTO "run_environments" VALUES(19,1);
INSERT INTO "run_environments" VALUES(20,2);
INSERT INTO "run_environments" VALUES(21,1);
INSERT INTO "run_environments" VALUES(22,1);
INSERT INTO "run_environments" VALUES(23,1);
INSERT INTO "run_environments" VALUES(24,3);
INSERT INTO "run_environments" VALUES(25,1);
INSERT INTO "run_environments" VALUES(26,1);
INSERT INTO "run_environments" VALUES(27,1);
INSERT INTO "run_environments" VALUES(28,4);
INSERT INTO "run_environments" VALUES(29,1);
INSERT INTO "run_environments" VALUES(30,1);
INSERT INTO "run_environments" VALUES(31,1);
INSERT INTO "run_environments" VALUES(32,5);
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
INSERT INTO "runs" VALUES(1,'b431b697e9038a53712940082b9a5d11','default','import','finished',NULL,NULL,1,'2025-03-01 00:00:00.000000','2025-03-01 00:00:00.000000',NULL,NULL,0,NULL,1,'{"file": "plain.csv", "format": "csv"}',0);
INSERT INTO "runs" VALUES(2,'1bb0ffc5bc9ed841e5d47433afa4c1d5','default','import','finished',NULL,NULL,1,'2025-03-02 00:00:00.000000','2025-03-02 00:00:00.000000',NULL,NULL,0,NULL,1,'{"file": "plain.csv", "format": "csv"}',8);
INSERT INTO "runs" VALUES(3,'df8aaf32922449f2ad0306d87329521b','default','import','finished',NULL,NULL,1,'2025-03-03 00:00:00.000000','2025-03-03 00:00:00.000000',NULL,NULL,0,NULL,1,'{"file": "plain.csv", "format": "csv"}',16);
INSERT INTO "runs" VALUES(4,'d106ac843f7ce1c8e32d4a307214fb4a','default','import','finished',NULL,NULL,1,'2025-03-04 00:00:00.000000','2025-03-04 00:00:00.000000',NULL,NULL,0,NULL,1,'{"file": "plain.csv", "format": "csv"}',24);
INSERT INTO "runs" VALUES(5,'d4116e6b8e7e73f3a76a153ea2f5ea1b','default','import','finished',NULL,NULL,1,'2025-03-01 00:00:00.000000','2025-03-01 00:00:00.000000',NULL,NULL,0,NULL,2,'{"file": "train.csv", "format": "csv"}',1);
INSERT INTO "runs" VALUES(6,'867998e8da40864d9c6724eead970671','default','import','finished',NULL,NULL,1,'2025-03-02 00:00:00.000000','2025-03-02 00:00:00.000000',NULL,NULL,0,NULL,2,'{"file": "train.csv", "format": "csv"}',9);
INSERT INTO "runs" VALUES(7,'0ab44bb34a34386d49e6b30738a54f7b','default','import','finished',NULL,NULL,1,'2025-03-03 00:00:00.000000','2025-03-03 00:00:00.000000',NULL,NULL,0,NULL,2,'{"file": "train.csv", "format": "csv"}',17);
INSERT INTO "runs" VALUES(8,'3ab19fa7fdb5f74a2d5cbfcf62346b00','default','import','finished',NULL,NULL,1,'2025-03-04 00:00:00.000000','2025-03-04 00:00:00.000000',NULL,NULL,0,NULL,2,'{"file": "train.csv", "format": "csv"}',25);
INSERT INTO "runs" VALUES(9,'588b9c6eb709485211274bb9513619e9','default','import','finished',NULL,NULL,1,'2025-03-01 00:00:00.000000','2025-03-01 00:00:00.000000',NULL,NULL,0,NULL,3,'{"file": "fused.csv", "format": "csv"}',2);
INSERT INTO "runs" VALUES(10,'ebffbdbd4b5a49d1237e2de577276f37','default','import','finished',NULL,NULL,1,'2025-03-02 00:00:00.000000','2025-03-02 00:00:00.000000',NULL,NULL,0,NULL,3,'{"file": "fused.csv", "format": "csv"}',10);
INSERT INTO "runs" VALUES(11,'69e142498f1dbc1cb4965e11e4dbc683','default','import','finished',NULL,NULL,1,'2025-03-03 00:00:00.000000','2025-03-03 00:00:00.000000',NULL,NULL,0,NULL,3,'{"file": "fused.csv", "format": "csv"}',18);
INSERT INTO "runs" VALUES(12,'9595267555fdbaf576943fa73f8f9bd7','default','import','finished',NULL,NULL,1,'2025-03-04 00:00:00.000000','2025-03-04 00:00:00.000000',NULL,NULL,0,NULL,3,'{"file": "fused.csv", "format": "csv"}',26);
INSERT INTO "runs" VALUES(13,'4b5bbc91cc09e10c6a9ac905e94c51f2','default','import','finished',NULL,NULL,1,'2025-03-01 00:00:00.000000','2025-03-01 00:00:00.000000',NULL,NULL,0,NULL,4,'{"file": "labelled.csv", "format": "csv"}',3);
INSERT INTO "runs" VALUES(14,'c4f2f08ad293d42eacb0e8f7ab02a190','default','import','finished',NULL,NULL,1,'2025-03-02 00:00:00.000000','2025-03-02 00:00:00.000000',NULL,NULL,0,NULL,4,'{"file": "labelled.csv", "format": "csv"}',11);
INSERT INTO "runs" VALUES(15,'f79281c413247ba4e764458efc8806d4','default','import','finished',NULL,NULL,1,'2025-03-03 00:00:00.000000','2025-03-03 00:00:00.000000',NULL,NULL,0,NULL,4,'{"file": "labelled.csv", "format": "csv"}',19);
INSERT INTO "runs" VALUES(16,'5bfc88d645f0c94c197a2cf285431ad9','default','import','finished',NULL,NULL,1,'2025-03-04 00:00:00.000000','2025-03-04 00:00:00.000000',NULL,NULL,0,NULL,4,'{"file": "labelled.csv", "format": "csv"}',27);
INSERT INTO "runs" VALUES(17,'21dad8487d3e30b43cb6660ffccf417a','default','import','finished',NULL,NULL,1,'2025-03-01 02:00:00.000000','2025-03-01 02:00:00.000000',1,NULL,0,NULL,5,'{"file": "sort1.json", "format": "google-benchmark"}',4);
INSERT INTO "runs" VALUES(18,'2ec345f342f4875ba6de03ada24d0ca2','default','import','finished',NULL,NULL,1,'2025-03-01 02:00:00.000000','2025-03-01 02:00:00.000000',1,NULL,0,NULL,6,'{"file": "json1.json", "format": "google-benchmark"}',5);
INSERT INTO "runs" VALUES(19,'6d39a9bf67905bd1fb9870c517df6fa3','default','import','finished',NULL,NULL,1,'2025-03-01 02:00:00.000000','2025-03-01 02:00:00.000000',1,NULL,0,NULL,7,'{"file": "xml1.json", "format": "google-benchmark"}',6);
INSERT INTO "runs" VALUES(20,'be5036aa06fda08a1fa9362ee7d4d19b','default','import','finished',NULL,NULL,1,'2025-03-01 03:00:00.000000','2025-03-01 03:00:00.000000',1,NULL,0,NULL,8,'{"file": "py1.json", "format": "pytest-benchmark"}',7);
INSERT INTO "runs" VALUES(21,'6a38a403d235f22c091e39ee0324d74e','default','import','finished',NULL,NULL,1,'2025-03-02 02:00:00.000000','2025-03-02 02:00:00.000000',2,NULL,0,NULL,9,'{"file": "sort2.json", "format": "google-benchmark"}',12);
INSERT INTO "runs" VALUES(22,'c74c007c8f458d0a4c0854c10054492c','default','import','finished',NULL,NULL,1,'2025-03-02 02:00:00.000000','2025-03-02 02:00:00.000000',2,NULL,0,NULL,10,'{"file": "json2.json", "format": "google-benchmark"}',13);
INSERT INTO "runs" VALUES(23,'67a190a11dce9338a86defa8f36ff7ef','default','import','finished',NULL,NULL,1,'2025-03-02 02:00:00.000000','2025-03-02 02:00:00.000000',2,NULL,0,NULL,11,'{"file": "xml2.json", "format": "google-benchmark"}',14);
INSERT INTO "runs" VALUES(24,'182226002db871d1d5c2867cc13d1cab','default','import','finished',NULL,NULL,1,'2025-03-02 03:00:00.000000','2025-03-02 03:00:00.000000',2,NULL,0,NULL,12,'{"file": "py2.json", "format": "pytest-benchmark"}',15);
INSERT INTO "runs" VALUES(25,'c73399b0c5d8dcdb2aa02ed7f5446b53','default','import','finished',NULL,NULL,1,'2025-03-03 02:00:00.000000','2025-03-03 02:00:00.000000',3,NULL,0,NULL,13,'{"file": "sort3.json", "format": "google-benchmark"}',20);
INSERT INTO "runs" VALUES(26,'db20451cdddcb0122781eb2fe7034c78','default','import','finished',NULL,NULL,1,'2025-03-03 02:00:00.000000','2025-03-03 02:00:00.000000',3,NULL,0,NULL,14,'{"file": "json3.json", "format": "google-benchmark"}',21);
INSERT INTO "runs" VALUES(27,'ffed2057355203fe9399e314ba48890e','default','import','finished',NULL,NULL,1,'2025-03-03 02:00:00.000000','2025-03-03 02:00:00.000000',3,NULL,0,NULL,15,'{"file": "xml3.json", "format": "google-benchmark"}',22);
INSERT INTO "runs" VALUES(28,'554b4f654acda0ad439c0a9a29698b24','default','import','finished',NULL,NULL,1,'2025-03-03 03:00:00.000000','2025-03-03 03:00:00.000000',3,NULL,0,NULL,16,'{"file": "py3.json", "format": "pytest-benchmark"}',23);
INSERT INTO "runs" VALUES(29,'6cc628d64c0f4bb11023e7693259bed1','default','import','finished',NULL,NULL,1,'2025-03-04 02:00:00.000000','2025-03-04 02:00:00.000000',4,NULL,0,NULL,17,'{"file": "sort4.json", "format": "google-benchmark"}',28);
INSERT INTO "runs" VALUES(30,'24ef7e9c825e2ba1c3339c765e51b151','default','import','finished',NULL,NULL,1,'2025-03-04 02:00:00.000000','2025-03-04 02:00:00.000000',4,NULL,0,NULL,18,'{"file": "json4.json", "format": "google-benchmark"}',29);
INSERT INTO "runs" VALUES(31,'5ace6be2af19443743b7010167fcae71','default','import','finished',NULL,NULL,1,'2025-03-04 02:00:00.000000','2025-03-04 02:00:00.000000',4,NULL,0,NULL,19,'{"file": "xml4.json", "format": "google-benchmark"}',30);
INSERT INTO "runs" VALUES(32,'04ef6281f2da2e72406aaa23f409b81d','default','import','finished',NULL,NULL,1,'2025-03-04 03:00:00.000000','2025-03-04 03:00:00.000000',4,NULL,0,NULL,20,'{"file": "py4.json", "format": "pytest-benchmark"}',31);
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
INSERT INTO "series" VALUES(2,2,'batch_size','','lower');
INSERT INTO "series" VALUES(3,2,'img_s','','lower');
INSERT INTO "series" VALUES(4,3,'speed','','higher');
INSERT INTO "series" VALUES(5,4,'seconds','s','lower');
INSERT INTO "series" VALUES(6,5,'seconds','s','lower');
INSERT INTO "series" VALUES(7,6,'seconds','s','lower');
INSERT INTO "series" VALUES(8,7,'seconds','s','lower');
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
