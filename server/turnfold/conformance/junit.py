"""Outcomes as JUnit XML, which CI systems read."""

from collections.abc import Sequence
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from turnfold.conformance.player import ScenarioResult
from turnfold_core.runtime.masking import printable


def report(outcomes: Sequence[ScenarioResult]) -> str:
    root = Element("testsuites", _totals("turnfold conformance", outcomes))
    for name, group in groupby(outcomes, lambda outcome: printable(outcome.scenario)):
        cases = list(group)
        suite = SubElement(root, "testsuite", _totals(name, cases))
        for one in cases:
            about = {"classname": name, "name": printable(one.check), "time": f"{one.seconds:.3f}"}
            case = SubElement(suite, "testcase", about)
            if one.verdict == "failed":
                SubElement(case, "failure", message=printable(one.why))
            elif one.verdict == "skipped":
                SubElement(case, "skipped", message="an earlier check failed")
    indent(root)
    document: bytes = tostring(root, "us-ascii", xml_declaration=True)
    return document.decode()


def _totals(name: str, outcomes: Sequence[ScenarioResult]) -> dict[str, str]:
    verdicts = [outcome.verdict for outcome in outcomes]
    return {
        "name": name,
        "tests": str(len(verdicts)),
        "failures": str(verdicts.count("failed")),
        "skipped": str(verdicts.count("skipped")),
    }
