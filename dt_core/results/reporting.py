"""Writes a result's report, and reads results back from their folder for later reports and the overview.

A table that the report needs and the job did not ask for is kept in the store, so that the report can be rebuilt.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from dt_core.errors import InputError, located, quietly
from dt_core.execution.store import Store
from dt_core.files import whole_file, write_json
from dt_core.names import natural_key
from dt_core.report.findings import TABLES, TABLES_OF_SOME, Findings
from dt_core.results.comparison import OUTLINE, Outline, compare
from dt_core.results.tsv import read_tsv, write_tsv

_MOST_COMPARED = 12


def keep_for_rebuilding(findings: Findings, store: Store, written: Iterable[str]) -> None:
    write_json(store.folder / "job_resolved.json", findings.job)
    for name in sorted({*TABLES, *TABLES_OF_SOME} - set(written)):
        if len(findings[name]):
            write_tsv(store.folder / f"{name}.tsv", findings[name])


def report_files(findings: Findings) -> dict[Path, bytes]:
    """By their path within the output folder, the page last."""
    from dt_core.report.pages import plates, report_page

    figures = plates(findings)
    files = {Path(f"{findings.name}_figures", f"{plate.name}.svg"): plate.svg.encode() for plate in figures}
    return files | {Path(f"{findings.name}_report.html"): report_page(findings, figures).encode(errors="replace")}


def write_files(folder: Path, files: dict[Path, bytes]) -> None:
    for name, content in files.items():
        with whole_file(folder / name) as partial:
            partial.parent.mkdir(exist_ok=True)
            partial.write_bytes(content)


def stored_findings(folder: Path) -> list[Findings]:
    summaries = sorted(folder.glob("[!.]*_summary.tsv"), key=natural_key)
    stems = [path.name.removesuffix("_summary.tsv") for path in summaries]
    return [
        _stored(folder, stem) for stem, path in zip(stems, summaries, strict=True) if "chance" in read_tsv(path, rows=0)
    ]


def _stored(folder: Path, stem: str) -> Findings:
    def find(name: str) -> Path | None:
        return next(filter(Path.exists, [folder / f"{stem}_{name}", Store(folder, stem).folder / name]), None)

    def read(name: str) -> pd.DataFrame | None:
        return read_tsv(path) if (path := find(f"{name}.tsv")) else None

    job = find("job_resolved.json")
    try:
        return Findings(stem, json.loads(job.read_bytes()) if job else {}, read)
    except ValueError as error:
        with located(job):
            raise InputError(f"this file is damaged ({error}). Delete it, and run its job again.") from error


def write_overview(folder: Path) -> Path:
    from dt_core.report.pages import Attempt, overview_page

    attempts = []
    for place in (folder, *sorted(folder.glob("superseded/*/"))):
        when = re.search(r"(\d{4}-\d\d-\d\d)_(\d\d)-(\d\d)-\d\d(_\d+)?$", place.name) if place != folder else None
        for findings in stored_findings(place):
            report = place / f"{findings.name}_report.html"
            date = "{} {}:{}".format(*when.groups()) if when else "earlier" * (place != folder)
            attempts.append(Attempt(findings, report.relative_to(folder) if report.exists() else None, date))
    if not attempts:
        raise InputError(f"{folder}: found no results here.")
    alike = defaultdict(list)
    for name in (attempt.findings.name for attempt in attempts if not attempt.superseded):
        if outline := Store(folder, name).load(OUTLINE, Outline):
            alike[outline.test_sets].append(outline)
    with quietly():
        tables = [compare(own[:_MOST_COMPARED]) for own in alike.values() if len(own) > 1]
    comparison = pd.concat(tables).dropna(subset="p") if tables else pd.DataFrame()
    write_files(
        folder,
        {Path("overview.html"): overview_page(folder.resolve().name, attempts, comparison).encode(errors="replace")},
    )
    return folder / "overview.html"
