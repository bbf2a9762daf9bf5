"""A metric is compared, stored and watched as it declares, whatever its name is."""

import pytest

from support.in_process import InProcess
from support.nights import Nights

pytestmark = pytest.mark.usefixtures("short_rounds")
RUN = ("run", "--address", "in-process", "--rounds", 1)


def declare(project, metrics, shift=0.0):
    """The right class has the second highest score, until the shift pushes it down."""
    project.job(f"""
        def data():
            x = torch.linspace(0, 1, 200).unsqueeze(1)
            return torch.utils.data.TensorDataset(x, torch.ones(200).long())

        def net():
            return lambda x: torch.cat([x + 9, x + 1 - {shift}, 0 * x + 1], 1)

        def gap(output, labels):
            return output[:, 0] - output[:, 1]

        model(data=data, batch_size=50, metrics={metrics}, workers=0)(net)
    """)


@pytest.mark.slow
def test_a_model_that_is_scored_by_top_k_alone_is_compared(project):
    declare(project, '["top2"]', shift=-0.01)
    project.commit()
    declare(project, '["top2"]', shift=0.25)
    done = InProcess(project).json("compare", "HEAD", "--threshold", "90%")
    row = done.one(metric="top2_accuracy")
    assert (done.code, row["verdict"], row["ratio"]) == (1, "broken", 0.75)
    assert "50 predictions turned wrong and 0 right" in row["message"]


def directions(project):
    rows = InProcess(project).cli("export", "--values", "--format", "jsonl", "--metric", "gap").out
    return {word for word in ("higher", "lower") if f'"{word}"' in rows}


def test_a_corrected_direction_takes_effect_and_an_older_commit_does_not_undo_it(
    project, monkeypatch
):
    for day, better in enumerate(["higher", "lower"], 1):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2026-01-0{day}T12:00:00Z")
        declare(project, f'[Metric(gap, better="{better}")]')
        project.commit()
        assert InProcess(project).cli(*RUN).code == 0
        assert directions(project) == {better}
    project.git("checkout", "-q", "HEAD~")
    assert InProcess(project).cli(*RUN).code == 0
    assert directions(project) == {"lower"}


@pytest.mark.slow
def test_a_pull_request_neither_changes_a_direction_nor_holds_a_correction_up(project, monkeypatch):
    def sweep(day, better, **variables):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2026-01-0{day}T12:00:00Z")
        declare(project, f'[Metric(gap, better="{better}")]')
        project.commit()
        with monkeypatch.context() as patched:
            patched.setattr(project, "env", project.env | variables)
            assert InProcess(project).cli(*RUN).code == 0
        return directions(project)

    assert sweep(1, "higher") == sweep(3, "lower", CI_MERGE_REQUEST_IID="7") == {"higher"}
    assert sweep(2, "lower") == {"lower"}


NAMES = ["word_error", "edit_distance", "tokens_per_second", "nearly_correct", "queue_seconds"]


@pytest.mark.parametrize("name", NAMES)
def test_a_jobs_own_metric_alerts_at_the_threshold_whatever_its_name(project, name):
    nights, case = Nights(project), {"kind": "model", "directions": ((name, "lower"),)}
    for value in [0.2] * 12 + [0.22] * 6:
        nights.add({"net": {name: value}}, case=case)
    assert nights.alerts() == [("open", ["net"])]


@pytest.mark.parametrize(("factor", "alerts"), [(2.0, 0), (3.5, 1)])
@pytest.mark.parametrize(("kind", "name"), [("kernel", "gradient_error"), ("model", "distance")])
def test_rounding_error_must_triple(project, kind, name, factor, alerts):
    nights = Nights(project)
    for value in [1e-7] * 12 + [factor * 1e-7] * 6:
        nights.add({"job": {name: value}}, case={"kind": kind})
    assert len(nights.alerts()) == alerts
