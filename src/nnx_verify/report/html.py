"""A report as one page that loads nothing else."""

import json
from itertools import pairwise
from typing import Any

import jinja2

from nnx_verify.report.compare import compare
from nnx_verify.report.finding import Finding
from nnx_verify.report.model import Cause, Diff, Report, Run
from nnx_verify.report.outline import is_fixed, outline
from nnx_verify.report.sentences import count
from nnx_verify.report.text import encodable


def to_html(report: Report) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("nnx_verify.report", "page"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["value"] = json.dumps
    is_diff = isinstance(report, Diff)
    content = {"diff": report} if isinstance(report, Diff) else _grid(report)
    page = templates.get_template("diff.html" if is_diff else "grid.html")
    return encodable(page.render(summary=outline(report), **content))


def _grid(runs: list[Run]) -> dict[str, Any]:
    columns = [{finding.id: finding for finding in run.findings} for run in runs]
    details: dict[str, int] = {}  # most cells repeat their neighbour, so each text is stored once
    rows = []
    for id in sorted(set().union(*columns)):
        findings = [column.get(id) for column in columns]
        cells = [
            each and (_status(each), details.setdefault(_detail(each), len(details)))
            for each in findings
        ]
        statuses = {cell[0] for cell in cells if cell}
        statement = next(each.statement for each in findings if each)
        rows.append({"id": id, "statement": statement, "cells": cells, "statuses": statuses})
    rows.sort(key=lambda row: "failed" not in row["statuses"])
    return {"rows": rows, "details": list(details), "arrivals": _arrivals(runs)}


def _arrivals(runs: list[Run]) -> list[tuple[int, Cause]]:
    """Each listed change, with the first column that shows it."""
    return [
        (column, cause)
        for column, (old, new) in enumerate(pairwise(runs), start=1)
        for cause in compare(old, new).causes
        if cause.release
    ]


def _status(finding: Finding) -> str:
    return "fixed" if is_fixed(finding) else finding.status


def _detail(finding: Finding) -> str:
    lines = [] if finding.statement in finding.detail else [finding.statement]
    lines.append(finding.detail)
    if finding.observed:
        values = count(sum(map(len, finding.observed.values())), "value")
        lines.append(f"Recorded {values}, which `nnx-verify diff` compares.")
    return "\n".join(filter(None, lines))
