"""Generation jobs on real models, whose weights are downloaded from Hugging Face."""

import shutil
from collections import Counter
from itertools import product

from perf import bare_loops
from support.project import REPOSITORY

MODELS = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
VARIANTS = """
bfloat16 autocast static_cache engine positions_off_by_one entry_dropped stale_cache mask_ignored
bfloat16_entry_overwritten engine_with_short_window
""".split()
LOAD = """
import codecs, this, torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2LMHeadModel, LlamaForCausalLM

TEXT = codecs.decode(this.s, "rot13").replace("\\n", " ")

def load(name):
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
"""
JOB = """
from benchsys import generation

job = generation(
    name="lm", grid={{"name": {names}}}, prompts=TEXT, prompt_length=16, batch_size=4,
    new_tokens={count}, tokenizer=lambda name: AutoTokenizer.from_pretrained(name),
)(load)
"""
BARE = """
from bare_loops import after_each_turn
from benchsys.kinds.generation.services import GenerationTiming
from language_variants import engine

def loop(job):
    generate, ids = engine(load({name!r})), torch.randint(1000, (4, 16))
    return torch.inference_mode()(lambda: generate(ids, torch.ones_like(ids), 32))

after_each_turn(GenerationTiming, loop)
"""


def _write(project, names, count, more=""):
    shutil.copy(REPOSITORY / "tests/support/language_variants.py", project.root)
    project.write("jobs/job.py", LOAD + JOB.format(names=list(names), count=count) + more)


def against_a_bare_loop(project):
    """The loop calls the model with its cache and takes the argmax, without `generate`."""
    _write(project, MODELS[:1], 32, BARE.format(name=MODELS[0]))
    return bare_loops.shares(project, "--rounds", 6)


def verdicts(project):
    """The variants are from tests/support/language_variants.py."""
    _write(
        project, MODELS, 8, f"from language_variants import declare\ndeclare(job, only={VARIANTS})"
    )
    counts = Counter()
    for seed, name in product((1, 2, 3), MODELS):
        for result in project.json("check", "--seed", seed, "--set", f"name={name}").results:
            expected = "wrong" if result["impl"].startswith("wrong_") else "pass"
            counts[expected, result["status"] == expected] += 1
            counts["blind"] += bool(result["blind"])
            if result["status"] != expected or result["blind"]:
                what = result["params"]["name"], result["impl"], result["status"], result["message"]
                yield f"seed {seed}: {' '.join((*what, *result['blind']))}"
    yield (
        f"{counts['pass', True]} sound cases pass, {counts['blind']} of them blind, and "
        f"{counts['pass', False]} do not (target 0); {counts['wrong', True]} defective ones are "
        f"wrong, and {counts['wrong', False]} are not (target 0)"
    )
    assert not counts["pass", False] + counts["wrong", False]
