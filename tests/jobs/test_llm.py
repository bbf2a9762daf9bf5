import pytest
import torch
import torch.nn.functional as F

from benchsys.jobs import llm_attention, llm_experts, llm_layers, llm_quantized, llm_training
from benchsys.spec.expansion import expand
from benchsys.spec.job import Job
from benchsys.spec.request import Request

from support.checking import verdict_on

FILES = llm_attention, llm_experts, llm_layers, llm_quantized, llm_training
JOBS = {job.name: job for file in FILES for job in vars(file).values() if isinstance(job, Job)}


def small_verdict(job, impl):
    """In float32, which is the first dtype."""
    return verdict_on(job, impl, seed=1, suite="llm", model="small")


@pytest.mark.parametrize("name", JOBS)
def test_a_job_has_a_real_shape_and_stays_out_of_the_other_suites(name):
    cases = expand(JOBS[name], "job.py", Request(suite="llm"))
    assert {case.params["model"] for case in cases} > {"small"}
    assert {case.impl for case in cases} >= {"eager", "compile", "cuda_eager", "cuda_compile"}
    assert not any(case.error for case in cases)
    for suite in ("quick", "nightly"):
        assert expand(JOBS[name], "job.py", Request(suite=suite, random=3)) == []


@pytest.mark.parametrize("name", JOBS)
def test_stock_torch_passes_and_not_blindly(name):
    found = small_verdict(JOBS[name], "fused" if "fused" in JOBS[name].impls else "eager")
    assert (found.status, list(found.blind)) == ("pass", [])


def test_the_fused_adamw_is_wrong_on_strided_tensors():
    assert small_verdict(llm_training.adamw, "fused_strided").status == "wrong"


def one_token_too_wide(q, k, v, *, model):
    return llm_attention.attend(q, k, v, llm_attention.band(q, model.window + 1))


def counting_ignored_labels(logits, labels):
    return F.cross_entropy(logits, labels, reduction="none").mean()


def forgetting_the_cache(q, kv, cache, lengths, table):
    return llm_attention.paged_decode(q, kv, cache.clone(), lengths, table)


def bfloat16_positions(q, k, positions):
    return llm_layers.rotary_embedding(q, k, positions.to(torch.bfloat16))


@pytest.mark.parametrize(
    ("name", "candidate", "words"),
    [
        ("window_attention", one_token_too_wide, "output"),
        ("cross_entropy", counting_ignored_labels, "output"),
        ("paged_decode", forgetting_the_cache, "input cache"),
        ("rotary_embedding", bfloat16_positions, "output"),
    ],
)
def test_a_planted_defect_is_wrong(name, candidate, words, monkeypatch):
    monkeypatch.setattr(JOBS[name], "impls", {})
    JOBS[name].impl("candidate")(candidate)
    found = small_verdict(JOBS[name], "candidate")
    assert found.status == "wrong"
    assert words in found.message
