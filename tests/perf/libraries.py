"""Jobs that import a large library: how often it is imported, and how long commands take."""

from collections import Counter

from perf import workloads
from perf.commands import timed

SIX_CASES = """
import library

@kernel(inputs=lambda n: [Input(n, 256)], grid={"n": [16, 64, 256]})
def gelu(x):
    return F.gelu(x)

gelu.impl("stock")(F.gelu)
gelu.impl("erf")(lambda x: x * (1 + torch.erf(x / 2**0.5)) / 2)
"""
NORM = """
from transformers.models.llama.modeling_llama import LlamaRMSNorm

@kernel(inputs=lambda n: [Input(n, 1024), Input(1024)], grid={"n": [16, 128]}, dtypes=DTYPES)
def rms_norm(x, weight):
    return F.rms_norm(x, [1024], weight, 1e-6)

def layer(x, weight):
    norm = LlamaRMSNorm(1024)
    norm.weight = torch.nn.Parameter(weight, requires_grad=False)
    return norm, x

rms_norm.impl("transformers", setup=layer)(lambda norm, x: norm(x))
""".replace("DTYPES", '["float32", "bfloat16"]')


def import_counts(project):
    log = project.root.parent / "imports"
    project.write("library.py", f"with open({str(log)!r}, 'a') as log:\n    log.write('.')")
    project.job(SIX_CASES)
    project.commit()
    project.write("library.py", (project.root / "library.py").read_text() + "\n# edited\n")
    for command, target in (("check", 4), ("run", 4), ("compare HEAD", 8)):
        log.write_text("")
        _, done = timed(project, *command.split(), "--json")
        count = len(log.read_text())
        yield f"{command}: {count} imports for {len(done.results)} cases (target {target})"


def transformers_job(project):
    project.job(NORM)
    project.write("README.md", "before")
    project.commit()
    project.write("README.md", "after")
    with workloads.machine("busy"):
        for options in ([], [], [], ["--changed"]):
            seconds, done = timed(project, "compare", "HEAD", *options, "--json")
            verdicts = dict(Counter(row["verdict"] for row in done.results))
            skipped = f"{done.document['unaffected']} skipped" if options else "(target 50)"
            yield f"{' '.join(['compare', *options])}: {verdicts} in {seconds:.0f} s {skipped}"
