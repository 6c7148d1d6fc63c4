"""JUnit XML, to the schema of Jenkins' xUnit plugin: a suite for each cell, and a case for each trial."""

import collections
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree

from evx.core.kit.files import save
from evx.core.kit.report import Report, Row
from evx.core.record import Record
from evx.core.trial import Status
from evx.plugins.reports.cells import by_cell
from evx.plugins.reports.reading import Opened
from evx.plugins.reports.terminal import checks

_TAGS = {Status.FAILED: "failure", Status.ERRORED: "error", Status.SKIPPED: "skipped"}
_NOT_XML = re.compile("[^\t\n\r\x20-\x7e\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write(records: Sequence[Record], path: Path) -> None:
    save(path, text(Opened(record.folder, record.run).report for record in records).encode())


def text(reports: Iterable[Report]) -> str:
    root = ElementTree.Element("testsuites", name="evx")
    for report in reports:
        for (agent, column), rows in by_cell(report.rows).items():
            name = ".".join(filter(None, (report.name, agent, column)))
            counts, repeated = collections.Counter(row.verdict for row in rows), any(row.repeat > 1 for row in rows)
            suite = _suite(root, name, counts, sum(row.seconds or 0 for row in rows))
            facts = {"run": rows[0].run_id, "scripted": str(any(row.scripted for row in rows)).lower()}
            properties = ElementTree.SubElement(suite, "properties")
            for key, value in facts.items():
                ElementTree.SubElement(properties, "property", name=key, value=value)
            suite.extend(_case(row, name, repeated) for row in rows)
        for gap in report.blocked:
            name = f"{report.name}.{gap.agent}.{gap.column}"
            status = Status.SKIPPED if gap.expected else Status.ERRORED
            suite = _suite(root, name, collections.Counter([status]), 0)
            case = ElementTree.SubElement(suite, "testcase", name="blocked", classname=name)
            ElementTree.SubElement(case, _TAGS[status], message=gap.reason)
    for key in ("tests", "failures", "errors"):
        root.set(key, str(sum(int(suite.attrib[key]) for suite in root)))
    ElementTree.indent(root)
    document = ElementTree.tostring(root, "unicode")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{_NOT_XML.sub(lambda found: ascii(found[0])[1:-1], document)}\n'


def _suite(
    root: ElementTree.Element, name: str, counts: collections.Counter[Status], seconds: float
) -> ElementTree.Element:
    totals = {"failures": Status.FAILED, "errors": Status.ERRORED, "skipped": Status.SKIPPED}
    figures = {key: str(counts[status]) for key, status in totals.items()}
    return ElementTree.SubElement(
        root, "testsuite", figures, name=name, tests=str(counts.total()), time=f"{seconds:.3f}"
    )


def _case(row: Row, suite: str, repeated: bool) -> ElementTree.Element:
    name = row.task + f" #{row.repeat}" * repeated
    case = ElementTree.Element("testcase", name=name, classname=suite, time=f"{row.seconds or 0:.3f}")
    if row.verdict in _TAGS:
        ElementTree.SubElement(case, _TAGS[row.verdict], message=row.reason).text = "\n".join(checks(row))
    ElementTree.SubElement(case, "system-out").text = f"evx show {row.id}"
    return case
