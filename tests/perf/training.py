"""Training jobs: their verdicts on real architectures, and their step against a bare loop."""

from pathlib import Path

from perf import bare_loops

BARE = """
import itertools, torch
from bare_loops import after_each_turn
from benchsys.kinds.training.timing import TrainingTiming
from training_job import adamw, cnn, digits, gpt2, texts, warm_up

def loop(name):
    job, data, size = (gpt2, texts, 8) if name == "gpt2" else (cnn, digits, 32)
    model = job().train()
    optimizer = adamw(model.parameters())
    scheduler = warm_up(optimizer) if name == "gpt2" else None
    batches = itertools.cycle([*torch.utils.data.DataLoader(data(), size)][:3])

    def step():
        batch = next(batches)
        optimizer.zero_grad()
        if name == "gpt2":
            model(**batch).loss.backward()
        else:
            torch.nn.functional.cross_entropy(model(batch[0]), batch[1]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if scheduler:
            scheduler.step()

    return step

after_each_turn(TrainingTiming, loop)
"""


def _write(project):
    for name in ("training_job.py", "training_variants.py"):
        project.write(name, Path(__file__).with_name(name).read_text())


def verdicts(project):
    """With TRAINING_COMPILE=1 it adds torch.compile, and TRAINING_DEVICE chooses the device."""
    _write(project)
    results = []
    for seed in (1, 2, 3):
        done = project.json("check", "training_job.py", "-k", "not reference", "--seed", seed)
        results += done.results
    for job in ("gpt2", "cnn"):
        sound, defective = (
            [r for r in results if r["job"] == job and r["impl"].startswith(label)]
            for label in ("right_", "wrong_")
        )
        alarms = [r for r in sound if r["status"] != "pass"]
        misses = [r for r in defective if r["status"] != "wrong"]
        blind = sorted({r["impl"] for r in sound if r["blind"]})
        yield (
            f"{job}, 3 seeds: {len(alarms)} false alarms on {len(sound) // 3} sound variants, "
            f"{len(misses)} misses on {len(defective) // 3} defective ones (targets 0); "
            f"blind: {', '.join(blind) or 'none'}"
        )
        for r in alarms + misses:
            yield f"  {r['impl']}, seed {r['seed']}: {r['status']} {r['message']}"


def against_a_bare_loop(project):
    _write(project)
    project.write("bare.py", BARE)
    return bare_loops.shares(project, "bare.py", "-k", "reference", "--rounds", 10)
