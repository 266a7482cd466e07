"""The files that CI shows: JUnit XML, and the report as a page. A run that never began has no report."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from nbagent.lab.evaluation import faults, view
from nbagent.lab.evaluation.report import Report
from nbagent.lab.evaluation.rows import Row
from nbagent.lab.gate.findings import Finding, Status, telling
from nbagent.render import elements
from nbagent.render.formats import clip, one_line
from nbagent.render.outputs import plain

_NOT_IN_XML = re.compile("[\ufffe\uffff]")
_MOST_CHARS = 4000
_COLOURS = {Status.PASSED: "green", Status.FAILED: "red"}


def html(name: str, report: Report | None, findings: Sequence[Finding]) -> bytes:
    title = f"Evaluation of {name}"
    body = f"<h2>{elements.escape(title)}</h2>"
    for finding in telling(findings):
        text = f'<div style="white-space:pre-wrap">{elements.escape(str(finding))}</div>'
        body += elements.banner(text, _COLOURS.get(finding.status, "amber"))
    return elements.page(title, body + (view.html(report) if report else "")).encode()


def junit(name: str, report: Report | None, findings: Sequence[Finding]) -> bytes:
    """One suite has a test for each rule of the gate, and another has one for each run."""
    root = Element("testsuites", name="nbagent eval")
    _add_suite(root, f"{name}.gate", [_of_finding(each) for each in findings])
    if report:
        _add_suite(root, f"{name}.cases", _of_rows([row.for_display() for row in report.rows]))
    _count(root)
    indent(root)
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def _add_suite(root: Element, name: str, tests: list[Element]) -> None:
    suite = SubElement(root, "testsuite", name=_safe(name), skipped="0")
    for test in tests:
        test.set("classname", _safe(name))
    suite.extend(tests)
    _count(suite)


def _count(parent: Element) -> None:
    for attribute, tag in {"tests": "testcase", "failures": "failure", "errors": "error"}.items():
        parent.set(attribute, str(len(list(parent.iter(tag)))))
    parent.set("time", f"{sum(float(each.get('time', 0)) for each in parent.iter('testcase')):.3f}")


def _of_finding(finding: Finding) -> Element:
    test = Element("testcase", name=finding.rule, time="0.000")
    if finding.status is Status.PASSED:
        SubElement(test, "system-out").text = _safe(finding.text)
    else:
        _add_fault(
            test, "failure" if finding.status is Status.FAILED else "error", finding.text, finding.text
        )
    return test


def _of_rows(rows: list[Row]) -> list[Element]:
    """CI follows a test by its name, so that is the prompt, which stays when cases are added or moved."""
    tests, seen = [], Counter[str]()
    for row in rows:
        name = f"case {row.number}" if row.private else one_line(plain(row.prompt), 100)
        seen[name] += 1
        numbered = name if seen[name] == 1 else f"{name} #{seen[name]}"
        tests.append(test := Element("testcase", name=_safe(numbered), time=f"{row.seconds:.3f}"))
        if not row.passed:
            why = faults.explained(row)
            lines = [f"{faults.title(row)}: {why}", f"Prompt: {row.prompt}", f"Answer: {row.text}"]
            told = "\n".join(clip(plain(each), _MOST_CHARS) for each in (lines[:1] if row.private else lines))
            _add_fault(test, "error" if row.passed is None else "failure", why, told)
    return tests


def _add_fault(test: Element, tag: str, message: str, text: str) -> None:
    SubElement(test, tag, message=_safe(one_line(plain(message), 300))).text = _safe(text)


def _safe(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", plain(text))
