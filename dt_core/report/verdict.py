"""The report's first screen in words: what was asked, what came out, and what should worry the reader."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dt_core.errors import counted, listing
from dt_core.job.schema import Settings
from dt_core.names import as_list
from dt_core.report.findings import METRIC_NAMES, Findings, by_tags, in_words, is_group, tags_of
from dt_core.stats.inference import ALPHA
from dt_core.stats.scoring import goodness

_MOST_LINES = 6


def model_name(job: Settings) -> str:
    model = job.get("model", {})
    for role in model.keys() & {"classifier", "regressor"}:
        return model[role][f"{role}_type"]
    ready = model.get("architecture") or str(model.get("comment", "")).partition("The architecture ")[2].rstrip(".")
    return ready or {"keras": "a neural network", "cdr": "deconvolution"}.get(
        model.get("backend", ""), "a custom model"
    )


def question(findings: Findings) -> str:
    settings, classes = findings.settings, findings.facts(r"class_\d+")
    if formula := findings.job.get("model", {}).get("formula"):
        return f"How does {formula.partition('~')[0].strip()} respond to events over time?"
    opening = {
        "searchlight": "Where can",
        "regions": "In which regions can",
        "channels": "At which channels can",
        "": "Can",
    }
    target = (
        f"{settings['classify_over']} ({listing(classes, 8)}) be decoded"
        if classes
        else f"{settings.get('regress_over')} be predicted"
    )
    return f"{opening.get(settings.get('map', {}).get('type', ''), 'When can')} {target}?"


def design(findings: Findings) -> str:
    settings, scores = findings.settings, findings.scores
    parts = list(by_tags(scores[~is_group(scores)]).values())
    counts = sorted({rows["n"].sum() for rows in parts})
    count = f"{counts[0]:,}" + f" to {counts[-1]:,}" * (len(counts) > 1)
    each = f" for each {' and '.join(tags_of(scores))}" * (len(parts) > 1)
    over = f", over {findings.units(len(parts[0]))}" * (len(parts[0]) > 1)
    groups, name = " and ".join(as_list(settings.get("group_by"))), model_name(findings.job)
    held = f"tested on a {groups} that it was not trained on" if groups else "tested on held-out samples"
    if settings.get("confirm"):
        held = f"confirmed on the holdout ({in_words(settings['holdout'])})"
    elif "train_on" in settings:
        held = f"trained on {in_words(settings['train_on'])} and tested on {in_words(settings['test_on'])}"
        held += " (forward), and the reverse (backward)" * settings.get("both_directions", False)
    sets = f" Contrasts: {in_words(settings['contrasts'])}." if isinstance(settings.get("contrasts"), dict) else ""
    return f"{name[0].upper()}{name[1:]}, {held}. {count} samples were tested{each}{over}.{sets}"


def answers(findings: Findings) -> Iterator[str]:
    if "map" in findings.settings:
        yield from _map_answers(findings)
        return
    parts = by_tags(findings.headline, *["loop"] * (findings.headline["loop"].nunique() > 1))
    for label, rows in list(parts.items())[:_MOST_LINES]:
        yield f"{label}{': ' * bool(label)}{_score_answer(findings, rows)}"
    if len(parts) > _MOST_LINES:
        yield f"The summary table has the other {len(parts) - _MOST_LINES}."
    for row in findings["ablation"][:_MOST_LINES].to_dict("records"):
        helps = "improves" if row["p_holm"] <= ALPHA else "does not clearly improve"
        whose = f" of {row['response']}" if findings["ablation"]["response"].nunique() > 1 else ""
        whose += f" for {row['loop']}" if row["loop"] != "all" else ""
        yield f"{row['term']} {helps} the held-out fit{whose} (corrected {p_text(row['p_holm'])})."


def _score_answer(findings: Findings, rows: pd.DataFrame) -> str:
    row, metric, across = rows.iloc[0], findings.metric, is_group(rows).iloc[0]
    text = (
        f"{f'Mean {METRIC_NAMES[metric]}' if across else findings.metric_label} was {score_text(metric, row['value'])}"
    )
    text += f", where chance is {score_text(metric, row['chance'])}."
    if np.isnan(row["p"]):
        own = findings.scores["p"].dropna()
        alone = f"The mean has no test; alone, {(own <= ALPHA).sum()} of {len(own)} scores pass theirs."
        return f"{text} {alone if len(own) else 'No p-value was computed.'}"
    test = "permutation test" if "permutations" in findings.settings else "permutation test against a constant"
    test = f"sign-flip test over {findings.units(row['n'])}" if across else test
    return (
        f"{text} That is {'' if row['p'] <= ALPHA else 'not significantly '}better "
        f"than chance ({p_text(row['p'])}, {test})."
    )


def _map_answers(findings: Findings) -> Iterator[str]:
    table, clusters, metric = findings["map"], by_tags(findings["clusters"]), findings.metric
    if not len(table):
        return
    parts = by_tags(table[is_group(table)]) if is_group(table).any() else by_tags(table, "loop")
    for label, rows in list(parts.items())[:_MOST_LINES]:
        if rows["value"].isna().all():
            continue
        peak = rows.iloc[int(np.nanargmax(goodness(metric, rows["value"].to_numpy())))]
        chance = findings.headline["chance"].iloc[0]
        text = f"{findings.metric_label} peaked at {score_text(metric, peak['value'])} ({_place_text(peak)})"
        text += f", where chance is {score_text(metric, chance)}." if metric != "accuracy" else "."
        if rows["p"].isna().all():
            text += " No p-value was computed, and the peak of a map is above chance even in noise."
        elif is_group(rows).any():
            passing = clusters[label].query("significant == 1") if label in clusters else pd.DataFrame()
            noun = "place" if {"region", "channel"} & set(rows) else "cluster"
            text += f" Across the group, {counted(len(passing) or 'no', noun)} passed the corrected test"
            text += f" (smallest {p_text(passing['p'].min())})." if len(passing) else "."
            if 0.5 ** (count := findings.headline["n"].max()) > ALPHA:
                text += f" With only {findings.units(count)}, none could."
        else:
            text += f" {(rows['p'] <= ALPHA).sum():,} of {len(rows):,} places passed the corrected test."
        yield f"{label}{': ' * bool(label)}{text}"


def _place_text(row: Any) -> str:
    if "x" in row:
        return f"at {row['x']:.0f}, {row['y']:.0f}, {row['z']:.0f} mm"
    if "train_time" in row:
        return f"trained at {row['train_time']:.3g} s and tested at {row['test_time']:.3g} s"
    return (
        f"at {row['time']:.3g} s"
        if "time" in row
        else next(f"{name} {row[name]}" for name in ("region", "channel") if name in row)
    )


def concerns(findings: Findings) -> Iterator[str]:
    settings, headline, is_cdr = findings.settings, findings.headline, "formula" in findings.job.get("model", {})
    yield from findings.facts("warning")
    if settings.get("group_by", "") is None and not is_cdr and "train_on" not in settings:
        yield (
            'The job says that samples are independent ("group_by": null). If they '
            "come in runs or subjects, the score is inflated."
        )
    if "contrast" in headline and headline["p"].count() > 1:
        yield "The p-values are not corrected for the number of contrasts."
    if findings.scores["p"].isna().all():
        yield 'There is no test against chance. Add "permutations": 1000 to the analysis.'
    elif is_group(headline).any() and headline["p"].count() and 0.5 ** headline["n"].max() > ALPHA:
        own = findings.scores["p"][~is_group(findings.scores)].dropna()
        alone = (
            f" On their own, {(own <= ALPHA).sum()} of {len(own)} scores pass theirs."
            if len(own) and "map" not in settings
            else ""
        )
        yield f"With {findings.units(headline['n'].max())}, the group test cannot reach p ≤ 0.05.{alone}"
    if 0 < (count := settings.get("permutations", {}).get("n", 0)) < 100:
        yield f"With {count} permutations, p cannot be below {1 / (count + 1):.2g}. Use 1,000 for a paper."
    if not is_group(headline).any() and (tested := headline["n"].min()) < 100:
        yield f"Only {tested} samples were tested, so the score could be quite different on new data."
    if findings.metric in ("balanced_accuracy", "auc") and "map" not in settings:
        margin = 3 * 0.5 / np.sqrt(findings.scores["n"])
        if (low := (findings.scores["value"] < findings.scores["chance"] - margin) & ~is_group(findings.scores)).any():
            yield (
                f"{counted(low.sum(), 'score')} fell well below chance. Look for "
                f"a confound, or labels that are misaligned."
            )
    if len(confusion := findings["confusion"]):
        sizes = confusion.groupby("true")["count"].sum()
        if findings.metric == "accuracy" and sizes.max() > 1.5 * sizes.min():
            yield "Classes differ in size, so plain accuracy rewards guessing the largest. Prefer balanced accuracy."
        if len(unused := confusion.groupby("predicted")["count"].sum().loc[lambda counts: counts == 0]):
            yield f"The model never predicted {listing(unused.index, 5)}."
    if len(checks := findings["saliency_checks"]) and (checks.filter(like="size_").median() > 0.5).any():
        yield "The saliency map is not much larger than its controls, so do not interpret it."
    if "holdout" in settings and not settings.get("confirm"):
        yield (
            "This is exploratory: the holdout has not been used. When the "
            "analysis is final, run it once with --confirm."
        )


def score_text(metric: str, value: float) -> str:
    if np.isnan(value):
        return "undefined"
    if metric in ("r2", "pearson_r", "auc"):
        return f"{value:z.3f}"
    return f"{value:.1%}" if metric.endswith("accuracy") else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.00095 else f"p = {p:.2g}"
