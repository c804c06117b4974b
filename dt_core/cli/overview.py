"""What the command line says about a plan before it runs, and about results afterwards."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from dt_core.cli.display import say, show_table
from dt_core.errors import listing, log
from dt_core.job.schema import can_permute
from dt_core.planning.plan import Plan
from dt_core.results.result import Result
from dt_core.stats.metrics import r2
from dt_core.stats.scoring import GROUP

_MOST_LOOPS_SHOWN = 6
_MOST_COMPARISONS_SHOWN = 10


def show_plan(plan: Plan) -> None:
    _show([f"{plan.name}: ready to run.", *plan.description(), ""])
    for warning in plan.warnings():
        log.warning("%s: %s", plan.name, warning)


def show_highlights(result: Result) -> None:
    _show(result.report.highlights(), f"{result.name}: ")
    is_tested = result.summary["p"].notna().any() or len(result.report.data["inference"])
    if not is_tested and can_permute(result.job):
        log.info('%s: for a p-value, add "permutations": 1000 to the analysis.', result.name)


def _show(items: Iterable[str | pd.DataFrame], prefix: str = "") -> None:
    for item in items:
        if isinstance(item, str):
            say(prefix + item)
        else:
            show_table(item)


def show_results(headlines: dict[str, pd.DataFrame], comparisons: dict[str, pd.DataFrame]) -> None:
    """With many loop values, or several descriptions, only the rows across them."""
    tables = []
    for name, rows in headlines.items():
        across = rows[rows["loop"].str.partition("/")[0] == GROUP]
        shown = (
            across if len(across) and (rows["loop"].nunique() - 1 > _MOST_LOOPS_SHOWN or "features" in rows) else rows
        )
        tables.append(shown.assign(result=name)[["result", *shown.columns]])
    table = pd.concat(tables).fillna(dict.fromkeys(("contrast", "direction", "response", "features"), ""))
    show_table(table.drop(columns="p") if table["p"].isna().all() else table)
    for stem, comparison in comparisons.items():
        if 0 < len(comparison) <= _MOST_COMPARISONS_SHOWN:
            say()
            show_table(comparison.drop(columns=["value_a", "value_b", "t"]))
        log.info("%s: the models are compared in %s_comparison.tsv", stem, stem)


def show_predictions(table: pd.DataFrame, path: Path) -> None:
    say(f"Wrote {len(table)} predictions to {path}")
    classes = [name.removeprefix("score_") for name in table if name.startswith("score_")]
    if "true" not in table or "response" in table:
        return
    known = table[table["true"].map(str).isin(classes)] if classes else table.dropna()
    if not len(known):
        say(f"None of the data's labels is one of the model's classes ({listing(classes)}).")
    elif classes:
        recall = (known["true"] == known["predicted"]).groupby(known["true"]).mean()
        say(f"Balanced accuracy over the {len(known)} samples of the model's classes: {recall.mean():.4f}")
    elif known["true"].dtype.kind in "iuf":
        say(f"R²: {r2(known['true'].to_numpy(float), known['predicted'].to_numpy(float)):.4f}")
