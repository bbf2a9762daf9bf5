"""Results as JUnit XML, which CI systems show as tests."""

from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from benchsys.report import wording
from benchsys.report.numbers import printable
from benchsys.spec.result import Outcome, Result, Status


def write_junit(outcome: Outcome, path: Path) -> None:
    root = Element("testsuites", name="benchsys")
    classes = {result.hardware for result in outcome.results if result.status is not Status.SKIPPED}
    suites: dict[str, Element] = {}
    for result in outcome.results:
        job = printable(result.case.job)
        if job not in suites:
            suites[job] = SubElement(root, "testsuite", name=job)
            _properties(suites[job], [("seed", outcome.run.seed)])
        suites[job].append(_testcase(result, outcome, len(classes) > 1))
    if outcome.exit_code == 3:  # or a run that stopped early would read as green
        suite = SubElement(root, "testsuite", name="benchsys")
        case = SubElement(suite, "testcase", classname="benchsys", name="the run finishes")
        cause = "every case was skipped" if outcome.run.state == "finished" else outcome.run.state
        SubElement(case, "error", message=printable("; ".join(outcome.problems) or cause))
    for element in (root, *root):
        tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        element.attrib |= {
            name: str(len(element.findall(f".//{tag}"))) for name, tag in tags.items()
        }
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _testcase(result: Result, outcome: Outcome, with_hardware: bool) -> Element:
    name = result.case.label + (f" on {result.hardware}" if with_hardware else "")
    case = Element("testcase", classname=printable(result.case.job), name=printable(name))
    case.set("time", f"{result.duration:.3f}")
    power = [(f"power of {name}", value) for name, value in result.power.items()]
    causes = [("blind", printable(cause)) for cause in result.blind]
    _properties(case, [("case_id", result.case.id), *result.metrics.items(), *power, *causes])
    blind = [f"blind: {cause}" for cause in result.blind]
    if result.finding:
        tag = "failure" if result.status in (Status.WRONG, Status.IMPRECISE) else "error"
        headline = printable(result.message.partition("\n")[0])
        lines = [*wording.account(result), wording.repro_command(result, outcome.run)]
        SubElement(case, tag, type=result.status, message=headline).text = printable(
            "\n".join(lines)
        )
    elif outcome.fails(result):
        failure = SubElement(case, "failure", type="blind", message="a blind pass fails --strict")
        command = wording.repro_command(result, outcome.run, strict=True)
        failure.text = printable("\n".join([*blind, command]))
    elif result.status is not Status.PASS:
        reason = f"known: {result.excuse}" if result.excuse else result.message
        SubElement(case, "skipped", message=printable(reason))
    if output := "\n".join(filter(None, [*blind, result.log])):  # few hosts show properties
        SubElement(case, "system-out").text = printable(output)
    return case


def _properties(parent: Element, pairs: Iterable[tuple[str, object]]) -> None:
    properties = SubElement(parent, "properties")
    for name, value in pairs:
        SubElement(properties, "property", name=printable(name), value=str(value))
