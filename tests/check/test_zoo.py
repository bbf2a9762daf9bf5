import pytest

from support.project import SHARED


@pytest.mark.skipif(not (SHARED / "zoo").is_dir(), reason="../shared/zoo is absent")
def test_the_zoo_raises_no_false_alarm_and_hides_no_bug(project):
    results = project.json("check", SHARED / "zoo", "--seed", 11).results
    right, wrong = (
        [r["status"] for r in results if r["impl"].startswith(side)] for side in ("right", "wrong")
    )
    assert (len(right), len(wrong)) == (25, 36)
    assert set(right) <= {"pass", "imprecise"}
    assert right.count("imprecise") <= 2
    assert "pass" not in wrong
    assert wrong.count("wrong") + wrong.count("crash") >= 30
