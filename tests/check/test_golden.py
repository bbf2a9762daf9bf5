import json

import numpy as np
import pytest

from benchsys import Input, golden
from benchsys.errors import SkipError, UsageError

from support.checking import verdict_on

A = np.arange(6, dtype="<f4").reshape(2, 3)
ENTRY = {"in": [{"shape": [2, 3]}], "arg": {"factor": 3}}


@pytest.fixture
def folder(tmp_path):
    for number, suffix in enumerate([".arr", ".f32", ".npy"]):
        (tmp_path / str(number)).mkdir()
        for stem, array in (("a", A), ("out", 3 * A)):
            path = tmp_path / str(number) / (stem + suffix)
            np.save(path, array.astype(">f8")) if suffix == ".npy" else array.tofile(path)
    (tmp_path / "cases.json").write_text(json.dumps([ENTRY] * 4), encoding="utf-8-sig")
    return tmp_path


def scaling(folder, function=lambda a, factor: a * factor, **options):
    job = golden("scale", folder, **options or {"manifest": folder / "cases.json"})
    job.impl("candidate")(function)
    return job


@pytest.mark.parametrize("case", [0, 1, 2])
def test_each_format_passes_with_shapes_from_the_manifest_or_the_job(folder, case):
    assert verdict_on(scaling(folder), case=case).status == "pass"
    assert (
        verdict_on(scaling(folder, lambda a: a * 3, inputs=[Input(2, 3)]), case=case).status
        == "pass"
    )


def test_the_default_tolerance_is_a_relative_1e_5(folder):
    assert verdict_on(scaling(folder, lambda a: a * 3.00002), case=0).status == "pass"
    assert verdict_on(scaling(folder, lambda a: a * 3.00004), case=0).status == "wrong"


def test_a_mismatch_shows_the_first_bad_index_among_its_neighbours(folder):
    found = verdict_on(scaling(folder, lambda a: a * 3 + (a >= 3) * a), case=0)
    assert "first at flat index 3: got 3 6 [12] 16 20, expected 3 6 [9] 12 15" in found.message


def test_a_missing_file_skips_the_case(folder):
    with pytest.raises(SkipError, match=r"3/a\.arr"):
        verdict_on(scaling(folder), case=3)


def test_a_wrong_length_is_an_error_with_both_sizes(folder):
    A[:1].tofile(folder / "0/a.arr")
    A[:1].tofile(folder / "1/out.f32")
    with pytest.raises(UsageError, match=r"holds 3 values, but the shape \[2, 3\] has 6"):
        verdict_on(scaling(folder), case=0)
    found = verdict_on(scaling(folder), case=1)
    assert (found.status, "holds 3 values" in found.message) == ("error", True)


def test_a_pickled_array_is_never_loaded(folder):
    np.save(folder / "2/a.npy", np.array([{}], dtype=object))
    with pytest.raises(UsageError, match=r"no readable \.npy"):
        verdict_on(scaling(folder), case=2)


def test_an_unclear_numbering_or_a_broken_manifest_is_refused(folder):
    (folder / "0").rename(folder / "old")
    with pytest.raises(UsageError, match="first=0 or first=1"):
        scaling(folder)
    (folder / "cases.json").write_text('[{"in": 3}]')
    with pytest.raises(UsageError, match="must be a list of entries"):
        scaling(folder)
