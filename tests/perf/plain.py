"""Plain benchmarks: verdicts on pure-Python code, and the time to a first result."""

import random
import time
from collections import Counter

JOBS = """
import benchsys, mylib

for function in mylib.FUNCTIONS:
    benchsys.benchmark(function, setup=mylib.words)
"""
LIBRARY = """
import json, re
{edit}

def words():
    return [f"word{{n * 7919 % 1009}}" for n in range({count})]

class Node:
    def __init__(self, word, after):
        self.word, self.after = word, after

def count(words):
    counts = {{}}
    for word in words:
        counts[word[-1]] = counts.get(word[-1], 0) + 1
    return counts

def link(words):
    node = None
    for word in words:
        node = Node(word, node)

def dump(words):
    return json.dumps([{{"word": word}} for word in words])

def tokens(words):
    return (re.split("d", word) for word in words)

FUNCTIONS = count, link, dump, tokens
"""


def _library(project, seed, count=1000):
    """Unused functions and strings move all that is allocated after them."""
    sizes = random.Random(seed)
    lines = [
        f"def unused_{n}(): return {'x' * sizes.randrange(400)!r}"
        for n in range(sizes.randrange(1, 60))
    ]
    project.write("mylib.py", LIBRARY.format(edit="\n".join(lines), count=count))


def verdicts(project):
    project.write("jobs/job.py", JOBS)
    _library(project, 0)
    project.commit()
    for title, count, trials in (("a harmless edit", 1000, 5), ("5 % more work", 1050, 2)):
        rows, start = [], time.perf_counter()
        for trial in range(trials):
            _library(project, count + trial, count)
            rows += [r for r in project.json("compare", "HEAD").results if r["metric"] == "seconds"]
        each = (time.perf_counter() - start) / len(rows)
        low, high = (end(row["ratio"] for row in rows) for end in (min, max))
        found = dict(Counter(row["verdict"] for row in rows))
        yield f"{title}: {found}; ratios {low:.3f} to {high:.3f}; {each:.1f} s a case"


def startup(project):
    """The first command asks torch about the node, and is not counted."""
    project.write("jobs/job.py", "import benchsys\nbenchsys.benchmark(lambda: 1, name='empty')")
    project.cli("check")
    for command in (["check"], ["run", "--address", "in-process"]):
        start = time.perf_counter()
        result = project.json(*command).one(status="pass")
        yield f"{' '.join(command)}: {time.perf_counter() - start:.1f} s"
    yield f"an empty function reads {result['metrics']['seconds'] * 1e9:.0f} ns"
