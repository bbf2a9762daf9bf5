"""What the evaluation loop costs beyond a hand-written one, and what it finds on real data."""

import statistics
import subprocess
import sys

from perf.commands import timed

COMMON = """
import torch, torch.nn.functional as F
from torch import nn

class Images(torch.utils.data.Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return torch.randn(3, 32, 32, generator=torch.Generator().manual_seed(index)), index % 10

def network():
    layers = nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3, 2), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(32 * 14 * 14, 10)).eval()
"""

JOB = """
from common import Images, network

job = model(
    name="cnn", data=lambda count: Images(count), grid={"count": [6400]}, batch_size=64,
    loss=F.cross_entropy, metrics=["accuracy"], shards=1,
)(network)
job.impl("same")(lambda network: network)
"""

BARE = """
import os, time
from common import *

torch.set_num_threads(1)
net, loss, correct = network(), 0.0, 0
with torch.inference_mode():
    first, second = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, [second])
    batches = iter(torch.utils.data.DataLoader(Images(6464), 64, num_workers=1))
    os.sched_setaffinity(0, [first])
    net(next(batches)[0])
    start = time.perf_counter()
    for x, y in batches:
        out = net(x)
        loss += F.cross_entropy(out, y).item() * len(y)
        correct += (out.argmax(1) == y).sum().item()
    print(6400 / (time.perf_counter() - start))
"""


def _write(project):
    project.write("common.py", COMMON)
    project.write("bare.py", BARE)
    project.job(JOB)


def against_a_bare_loop(project):
    _write(project)
    # Both sides keep freed memory. Otherwise glibc's moving thresholds decide which of them pays
    # for page faults, and that outweighs the loop.
    project.env |= dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(2**25))
    project.env["MALLOC_TOP_PAD_"] = str(2**27)
    ratios = []
    for _ in range(3):
        bare = float(
            subprocess.check_output([sys.executable, "bare.py"], cwd=project.root, env=project.env)
        )
        ours = project.json("run", "-k", "reference", "--rounds", 1).one()["metrics"]
        ratios.append(ours["samples_per_second"] / bare)
    spread = f"{min(ratios):.0%} to {max(ratios):.0%}"
    yield f"{statistics.median(ratios):.0%} of a bare loop's throughput (target 95 %); {spread}"


def memory_with_more_data(project):
    _write(project)
    done = project.json("run", "--set", "count=2000", "--set", "count=20000", "--rounds", 1)
    for result in done.results:
        metrics = result["metrics"]
        peak = metrics["peak_memory_bytes"] / 1e6
        yield f"{result['impl']}, {metrics['samples']:,} samples: {peak:.0f} MB"


def distilbert_on_sst2(project, file):
    """The file is SST-2's dev.tsv. The weights are downloaded from Hugging Face."""
    header, *rows = file.read_text().splitlines()
    by_length = [header, *sorted(rows, key=len)]  # otherwise half of each batch is padding
    data = "tsv=" + str(project.write("dev.tsv", "\n".join(by_length)))
    selection = "--suite", "models", "-k", "distilbert reference", "--set", data
    seconds, done = timed(project, "check", *selection, "--json")
    assert done.one()["status"] == "pass", done
    correct, samples, loss = (done.one()["metrics"][n] for n in ("correct", "samples", "loss"))
    yield (
        f"{correct:.0f} of {samples} right (target 794 of 872), loss {loss:.4f} (target 0.3902); "
        f"{seconds:.0f} s"
    )
    assert (correct, samples) == (794, 872)
    assert abs(loss - 0.3902) <= 1e-4
