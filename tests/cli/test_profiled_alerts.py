"""A real night's alert carries a real profile."""

import gzip
import json

import pytest

from support.in_process import InProcess
from support.library import jobs
from support.nights import Nights

pytestmark = pytest.mark.usefixtures("short_rounds")


@pytest.mark.slow
def test_an_alert_has_its_range_profiled_and_then_its_culprit(project, hosts):
    """The last commit replaces the culprit's operator with another."""
    jobs(project, "a")
    commits = []
    for step in ("None", "torch.sort(LARGE)", "torch.topk(LARGE, len(LARGE))"):
        kernel = f"import torch\nLARGE = torch.rand(20_000)\ndef a(x):\n    {step}\n    return -x\n"
        project.write("mylib.py", kernel)
        commits.append(project.commit(step))
    here, nights = InProcess(project), Nights(project)
    about = {"hardware": here.json("check").one()["hardware"]}
    about["case"] = {"dtype": "float32", "shapes": [[4]]}
    for sha, seconds in [(commits[0], 1e-5)] * 8 + [(commits[2], 1e-3)] * 4:
        nights.add({"a": seconds}, sha, **about)
    nights.detect()
    nights.database.close()

    def first_cause(command):
        (alert,) = here.json(command).document["alerts"]
        return alert["culprit"], alert["changes"][0]["causes"][0]["name"]

    assert first_cause("confirm") == (None, "aten::topk")
    assert first_cause("bisect") == (commits[1], "aten::sort")
    here.cli("notify", "--webhook", f"{hosts.url}/hook")
    for text in (*hosts.messages, (project.root / ".benchsys/digest.md").read_text()):
        assert "aten::sort" in text and "mylib.py:4" in text
    _, head = here.json("traces", "--alert", 1).document["files"]
    events = json.loads(gzip.decompress((project.root / head["file"]).read_bytes()))["traceEvents"]
    assert len(hosts.messages) == 1 and "aten::sort" in {event["name"] for event in events}
