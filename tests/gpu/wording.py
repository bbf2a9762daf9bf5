"""What several stages say about results and logs."""

import re
from collections import Counter


def tally(words):
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common()) or "none"


def label(result):
    params = (f"{name}={value}" for name, value in result["params"].items())
    return " ".join([result["job"], result["impl"], result["dtype"], *params])


def failure(result):
    return f"{result['status']} {label(result)}: {' '.join(result['message'].split())[:300]}"


def processes(log):
    children = set(re.findall(r"\bchild (\d+) \(", log))
    return f"{log.count('opens a context')} contexts, {len(children)} child processes"
