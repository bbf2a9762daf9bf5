"""Processes with the same layout place their tensors alike, whatever they allocated before."""

import pytest

from support.in_process import InProcess

RECORDING = """
kept = [bytearray(size) for size in range(600, {clutter}, 777)][::2]  # leaves gaps in the heap

@kernel(inputs=[Input(64, 1024), Input(64, 1024)])
def add(x, y):
    return x + y

@add.impl("mine")
def mine(x, y, calls=[0]):
    out = x + y
    calls[0] += 1
    if calls[0] == 30:  # checking makes fewer
        with open({log!r}, "a") as log:
            print(*(t.data_ptr() % 4096 for t in (x, y, out)), file=log)
    return out
"""


@pytest.mark.slow
def test_both_sides_of_a_round_get_the_same_offsets_and_each_round_others(project, tmp_path):
    logs = [tmp_path / "base", tmp_path / "head"]
    project.job(RECORDING.format(clutter=1_000, log=str(logs[0])))
    project.commit()
    project.job(RECORDING.format(clutter=400_000, log=str(logs[1])))
    assert InProcess(project).json("compare", "HEAD", "--threshold", "90%").code == 0
    base, head = (log.read_text().splitlines() for log in logs)
    assert base == head
    assert len(set(base)) == len(base) >= 7
