"""A report as text, as JSON, or as GitHub annotations."""

import json
import os
from dataclasses import asdict

from gateway.check.run import Report
from gateway.contract.diagnostics import Diagnostic

_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def render(report: Report, output_format: str) -> str:
    errors, warnings = len(report.errors), len(report.findings) - len(report.errors)
    if output_format == "json":
        counts = {"contracts": report.checked, "errors": errors, "warnings": warnings}
        return json.dumps({**counts, "findings": [asdict(each) for each in report.findings]})
    lines = map(_annotation if output_format == "github" else str, report.findings)
    totals = f"{counted(errors, 'error')}, {counted(warnings, 'warning')}"
    summary = f"Checked {counted(report.checked, 'contract')}: {totals}."
    # A name in a schema can be a lone surrogate, which no terminal takes.
    return "\n".join([*lines, summary]).encode(errors="backslashreplace").decode()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _annotation(finding: Diagnostic) -> str:
    # GitHub places an annotation only by its path from the checkout's root.
    path = os.path.relpath(finding.path, os.environ.get("GITHUB_WORKSPACE")).translate(_PROPERTY_ESCAPES)
    message = f"{finding.message}\nfix: {finding.fix}".translate(_MESSAGE_ESCAPES)
    place = f"file={path},line={finding.line},col={finding.column}"
    return f"::{finding.severity} {place},title={finding.code}::{message}"
