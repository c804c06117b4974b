"""The HTML of a result's report, and of a folder's overview. Each is one file that needs nothing else."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
import pandas as pd

from dt_core.outputs.figure import BLUE, GREY, Figure, house_style, panels, short
from dt_core.outputs.report_data import ReportData
from dt_core.outputs.wording import in_words, score_text
from dt_core.report.report import MOST_ROWS, Report
from dt_core.report.verdict import MOST_LINES
from dt_core.stats.scoring import goodness, metric_name

_OPENED = ("data", "model", "analysis", "loader_params", "classifier", "regressor", "params", "backend_options")
_UNLISTED = ("output", "comment", "backend", "classifier_type", "regressor_type", "loader", "verbose")


def report_page(report: Report, figures: Sequence[Figure]) -> str:
    (text, references), facts = report.methods(), report.data.facts
    return _render(
        "report.html",
        name=report.data.name,
        question=report.question(),
        design=report.design(),
        answers=list(report.answers()),
        concerns=[*facts.warnings, *facts.reading_warnings[:MOST_LINES], *report.concerns()],
        notes=list(dict.fromkeys([*facts.reading_warnings, *facts.reading, *facts.undefined])),
        figures=figures,
        tables={title: table for title, table in report.tables().items() if len(table)},
        methods=text,
        references=references,
        job=json.dumps(report.job, indent=2, ensure_ascii=False, default=repr),
        metadata=report.data["metadata"],
    )


@dataclass(frozen=True)
class Attempt:
    data: ReportData
    model_name: str
    report: Path | None  # relative to the overview
    superseded: str = ""  # when


def overview_page(folder_name: str, attempts: Sequence[Attempt], comparison: pd.DataFrame) -> str:
    settings = [dict(_flattened(attempt.data.job_as_run)) for attempt in attempts]
    known = pd.DataFrame([own for own in settings if own])
    usual = {key: known[key].mode(dropna=False).iloc[0] for key in known if known[key].nunique(dropna=False) > 1}
    rows: list[dict[str, Any]] = []
    for attempt, own in zip(attempts, settings, strict=True):
        odd = [f"{key} = {short(own[key], 60)}" for key in usual if key in own and own[key] != usual[key]]
        rows += _ranked_rows(attempt, odd)
    rows.sort(key=lambda row: -np.nan_to_num(row["gain"], nan=-np.inf))
    rankings = {kind: [row for row in rows if row["kind"] == kind] for kind in sorted({row["kind"] for row in rows})}
    with house_style():
        figures = {kind: _ranking_figure(kind, own) for kind, own in rankings.items() if len(own) > 1}
    counts = {"n_current": sum(not each.superseded for each in attempts), "n_all": len(attempts)}
    return _render(
        "overview.html", name=folder_name, rankings=rankings, figures=figures, comparison=comparison, **counts
    )


def _ranked_rows(attempt: Attempt, odd_settings: list[str]) -> Iterator[dict[str, Any]]:
    data, metric = attempt.data, attempt.data.metric
    for label, part in data.headline_parts.items():
        scores = part.iloc[0]
        yield {
            "name": data.name,
            "part": label,
            "kind": metric_name(metric) + (", mean over a map" if "map" in data.settings else ""),
            "model": attempt.model_name,
            "link": attempt.report and quote(attempt.report.as_posix()),
            "superseded": attempt.superseded,
            "odd": odd_settings,
            "value": score_text(metric, scores["value"]),
            "chance": score_text(metric, scores["chance"]),
            "p": _cell(scores["p"]),
            "scores": scores,
            "gain": float(goodness(metric, np.array(scores["value"] - scores["chance"]))),
        }


def _ranking_figure(kind: str, rows: list[dict[str, Any]]) -> Figure:
    left_out, rows = f" The best 30 of {len(rows)} are shown." if len(rows) > 30 else "", rows[:30]
    figure, (axes,) = panels([""], (7.0, 0.8 + 0.22 * len(rows)))
    values, chances = (np.array([row["scores"][key] for row in rows]) for key in ("value", "chance"))
    axes.hlines(range(len(rows)), chances, values, GREY, linewidth=1)
    axes.plot(chances, range(len(rows)), "|", color=GREY)
    axes.scatter(
        values,
        range(len(rows)),
        facecolors=["white" if row["superseded"] else BLUE for row in rows],
        edgecolors=BLUE,
        zorder=3,
    )
    axes.set_yticks(range(len(rows)), [short(" ".join([row["name"], row["part"]]).strip(), 44) for row in rows])
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=kind[0].upper() + kind[1:])
    return Figure("ranking", "", f"Each line starts at chance. Open circles are superseded runs.{left_out}", figure)


def _flattened(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict) and key in _OPENED:
            yield from _flattened(value)
        elif key not in _UNLISTED:
            yield key, re.sub(r"(?<!\S)(/|\w:\\)[^,;]*[/\\]", "", in_words(value))  # paths without their folders


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return "–" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _informative(table: pd.DataFrame) -> pd.DataFrame:
    """Without the columns that say nothing."""
    table = table.dropna(axis=1, how="all")
    return table.drop(columns="loop") if "loop" in table and set(table["loop"]) in ({"all"}, {"group"}) else table


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")), autoescape=True
    )
    # As an image, a figure can run no script, whatever its labels say.
    environment.filters["image"] = lambda figure: (
        "data:image/svg+xml;base64," + base64.b64encode(figure.svg.encode()).decode()
    )
    environment.filters |= {"cell": _cell, "informative": _informative}
    environment.globals["most_rows"] = MOST_ROWS
    return environment


def _render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
