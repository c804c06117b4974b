"""What the command line says about a plan before it runs, and about results afterwards."""

from pathlib import Path

import numpy as np
import pandas as pd

from dt_core.errors import listing, log, shape_text
from dt_core.job.rules import target_of
from dt_core.planning.loops import GROUP
from dt_core.planning.plan import Loop, Plan
from dt_core.report.verdict import answers, model_name
from dt_core.results.result import Result
from dt_core.stats.metrics import r2
from dt_core.terminal.display import say, show_table

_MOST_LOOPS_SHOWN = 6
_MOST_COMPARISONS_SHOWN = 10


def show_plan(plan: Plan) -> None:
    if plan.is_cdr:
        return _show_cdr_plan(plan)
    settings, first = plan.settings, plan.loops[0].part
    axes = first.layout.axes
    shapes = dict.fromkeys(shape_text(loop.part.layout.shape) for loop in plan.loops)
    names = f" ({shape_text(axes.names)})" if axes.names else ""
    say(f"{plan.name}: ready to run.")
    say(f"  Data: {sum(len(loop.design.labels) for loop in plan.loops)} samples of {listing(shapes, 3)}{names}")
    if axes.features:
        say(f"  Features: {listing(axes.features, 10)}")
    say(f"  Attributes: {listing(first.attributes.columns)}")
    say(f"  Target: {target_of(settings)} ({listing(plan.classes) if plan.classes else 'continuous'})")
    grouped_by = plan.loops[0].design.grouped_by
    say(f"  Splits: {settings['xval_type']}, " + (f"by {grouped_by}" if grouped_by else "samples taken as independent"))
    say(f"  Scaling: {settings['scaling_method']} per {settings['scaling_per']}. Balance: {settings['balance']}")
    steps = [step["step"] for step in settings.get("steps", ())]
    say(f"  Model: {listing([*steps, model_name(plan.job)])}")
    tuned = f", each after trying {len(plan.recipes)} combinations in inner folds" if len(plan.recipes) > 1 else ""
    say(f"  Fits: {plan.n_fits}{tuned}, on the {plan.learner.device}")
    if "transfer" in settings:
        before = f", in {len(plan.loops)} more fits" if plan.pretrains else ""
        say(f"  Each starts from: {settings['transfer']['from']}{before}")
    if sizes := [len(loop.places) for loop in plan.loops if loop.places is not None]:
        say(f"  Map: {settings['map']['type']}, with those fits at each of {listing(dict.fromkeys(sizes), 5)} places")
    if counts := [loop.permuter.count for loop in plan.loops if loop.permuter]:
        say(f"  Permutations: {listing(dict.fromkeys(counts), 5)}. Smallest possible p: {1 / (max(counts) + 1):.3g}")
    if 1 < (count := len({view.name for loop in plan.loops for view in loop.views})) < 10:
        say(f"  Group test: with {count} loop values, its p cannot be below {0.5**count:.3g}")
    say("\nSamples per split (fewest to most, before balancing):")
    show_table(pd.concat([_class_counts(loop) for loop in plan.loops]))
    if plan.layers:
        say()
        show_table(pd.DataFrame(plan.layers, columns=["layer", "output", "parameters"]))
        say(f"Parameters in all: {sum(count for *_, count in plan.layers):,}")
    return say()


def _show_cdr_plan(plan: Plan) -> None:
    timelines, settings, first = [loop.timeline for loop in plan.loops if loop.timeline], plan.settings, plan.loops[0]
    n_series, n_units = sum(len(np.unique(each.series)) for each in timelines), len(np.unique(np.asarray(first.units)))
    say(f"{plan.name}: ready to run.")
    say(f"  Data: {sum(len(each.times) for each in timelines)} responses in {n_series} series")
    response_gap, event_gap = timelines[0].usual_gaps(np.arange(len(timelines[0].times)))
    say(f"  Usual gaps: {event_gap:.3g} s between events, {response_gap:.3g} s between responses")
    say(f"  Model: {plan.job['model']['formula']} ({plan.job['model']['distribution']})")
    say(f"  Splits: {settings['xval_type']}, by {first.design.grouped_by or 'selection'}")
    again = "".join(f", each again without {listing(names)}" for names in [settings.get("ablate")] if names)
    say(f"  Fits: {plan.n_fits}{again}; and one to all responses")
    say(f"  Independent units: {n_units}. Smallest possible p: {max(0.5**n_units, 1e-4):.3g}\n")
    show_table(pd.concat([_class_counts(loop) for loop in plan.loops]).drop(columns=["class", "validation"]))
    say()


def _class_counts(loop: Loop) -> pd.DataFrame:
    design = loop.design
    splits = [split for folds in loop.splits for split in folds]
    table = pd.DataFrame(loop.columns() | {"class": [str(name) for name in design.classes or ["all"]]})
    for side in ("train", "validation", "test"):
        counts = np.array([np.bincount(design.codes[getattr(split, side)], minlength=len(table)) for split in splits])
        ranges = zip(counts.min(axis=0), counts.max(axis=0), strict=True)
        table[side] = [str(least) if least == most else f"{least} to {most}" for least, most in ranges]
    return table


def show_results(headlines: dict[str, pd.DataFrame], comparisons: dict[str, pd.DataFrame]) -> None:
    """With many loop values, only the rows across them."""
    tables = []
    for name, rows in headlines.items():
        across = rows[rows["loop"].str.partition("/")[0] == GROUP]
        shown = across if len(across) and rows["loop"].nunique() - 1 > _MOST_LOOPS_SHOWN else rows
        tables.append(shown.assign(result=name)[["result", *shown.columns]])
    table = pd.concat(tables).fillna(dict.fromkeys(("contrast", "direction", "response"), ""))
    show_table(table.drop(columns="p") if table["p"].isna().all() else table)
    if table["p"].isna().all():
        log.info('For a p-value, add "permutations": 1000 to the analysis.')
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


def show_findings(result: Result) -> None:
    """What a score alone does not say."""
    if len(result.findings["ablation"]):
        show_table(result.findings["ablation"])
    if "map" in result.job["analysis"]:
        for answer in answers(result.findings):
            say(f"{result.name}: {answer}")
        say(f"{result.name}: its score in the last table is the mean over the whole map.")
