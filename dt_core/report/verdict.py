"""The report's first screen in words: how it was tested, what came out, and what should worry the reader."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dt_core.errors import counted
from dt_core.job.schema import can_permute
from dt_core.outputs.report_data import ReportData, by_tags, is_group, tags_of
from dt_core.outputs.wording import in_words, labelled, p_text, score_text
from dt_core.report.methods_paragraph import group_test
from dt_core.spaces.base import Space
from dt_core.stats.inference import ALPHA
from dt_core.stats.scoring import goodness, metric_name

MOST_LINES = 6


def design(data: ReportData, model_name: str) -> str:
    settings, scores = data.settings, data.scores
    groups = data.grouped_by
    held = f"tested on a {groups} that it was not trained on" if groups else "tested on held-out samples"
    if data.facts.contiguous:
        held = "tested on stretches of time that it was not trained on"
    if "test_on_new" in settings:
        held += f", with values of {settings['test_on_new']} that it had not seen"
    if settings.get("confirm"):
        held = f"confirmed on the holdout ({in_words(settings['holdout'])})"
    elif "train_on" in settings:
        held = f"trained on {in_words(settings['train_on'])} and tested on {in_words(settings['test_on'])}"
        if settings.get("both_directions"):
            held += " (forward), and the reverse (backward)"
    parts = list(by_tags(scores[~is_group(scores)]).values())
    counts = sorted({rows["n"].sum() for rows in parts})
    tested = f"{counts[0]:,} to {counts[-1]:,}" if len(counts) > 1 else f"{counts[0]:,}"
    tested += (
        f" values of {in_words(settings['decide_by'])} were decided"
        if "decide_by" in settings
        else " samples were tested"
    )
    if len(parts) > 1:
        tested += f" for each {' and '.join(tags_of(scores))}"
    if len(parts[0]) > 1:
        tested += f", over {data.units(len(parts[0]))}"
    sets = f" Contrasts: {in_words(settings['contrasts'])}." if isinstance(settings.get("contrasts"), dict) else ""
    return f"{model_name[0].upper()}{model_name[1:]}, {held}. {tested}.{sets}"


def score_answers(data: ReportData, test: str) -> Iterator[str]:
    """`test` is what gave a single score its p."""
    parts = data.headline_parts
    for label, rows in list(parts.items())[:MOST_LINES]:
        yield labelled(label, _score_answer(data, rows, test))
    if len(parts) > MOST_LINES:
        yield f"The summary table has the other {len(parts) - MOST_LINES}."


def _score_answer(data: ReportData, rows: pd.DataFrame, test: str) -> str:
    row, metric, across = rows.iloc[0], data.metric, is_group(rows).iloc[0]
    text = f"{f'Mean {metric_name(metric)}' if across else data.metric_label} was {score_text(metric, row['value'])}"
    text += f", where chance is {score_text(metric, row['chance'])}."
    if np.isnan(row["p"]):
        own = data.scores["p"].dropna()
        alone = f"The mean has no test; alone, {(own <= ALPHA).sum()} of {len(own)} scores pass theirs."
        return f"{text} {alone if len(own) else 'No p-value was computed.'}"
    p, floor = row["p"], data.facts.smallest_p
    if across:
        test = f"{group_test(data)} over {data.units(row['n'])}"
        floor = 0.5 ** row["n"] if not data.shares_training else floor
    evidence = f"{p_text(p)}, {test}"
    if not np.isnan(row.get("p_holm", np.nan)):
        p = row["p_holm"]
        evidence += f"; corrected for the contrasts, {p_text(p)}"
    if floor > ALPHA:
        return f"{text} This design cannot show a significant effect: p cannot be below {floor:.2g} ({evidence})."
    if p > ALPHA and data.facts.permuted and not across and _permutations_score_high(data, row):
        return f"{text} Arbitrary labels score about as well, so that is no evidence of an effect ({evidence})."
    if p > ALPHA:
        return f"{text} That is not significantly better than chance ({evidence})."
    if goodness(metric, np.array(row["value"] - row["chance"])) <= 0:
        return f"{text} The data does carry information ({evidence}), but by this measure the model is no use."
    return f"{text} That is better than chance ({evidence})."


def _permutations_score_high(data: ReportData, row: pd.Series) -> bool:
    """As when a model recognises each stimulus, whatever it is called."""
    null = data["null"]
    if not len(null) or data.metric not in ("balanced_accuracy", "auc"):
        return False
    alike = [null[key].astype(str) == str(row[key]) for key in ("loop", "metric", *tags_of(null))]
    return bool(null["value"][np.all(alike, axis=0)].mean() > row["chance"] + 0.05)


def map_answers(data: ReportData, space: Space) -> Iterator[str]:
    table, clusters, metric = data["map"], by_tags(data["clusters"]), data.metric
    if not len(table):
        return
    parts = by_tags(table[is_group(table)]) if is_group(table).any() else by_tags(table, "loop")
    for label, rows in list(parts.items())[:MOST_LINES]:
        if rows["value"].isna().all():
            continue
        peak = rows.iloc[int(np.nanargmax(goodness(metric, rows["value"].to_numpy())))]
        tags = ["loop", *tags_of(rows)]
        chance = rows[tags][:1].astype(str).merge(data.scores.astype(dict.fromkeys(tags, str)))["chance"].iloc[0]
        text = f"{data.metric_label} peaked at {score_text(metric, peak['value'])} ({space.place_text(peak)})"
        text += f", where chance is {score_text(metric, chance)}." if metric != "accuracy" else "."
        if (effect := data.facts.group_effect) and is_group(rows).any() and rows["t"].notna().any():
            peak = rows.iloc[int(np.nanargmax(rows["t"].abs()))]
            text = (
                f"The test was of whether the {metric_name(metric)} {effect}. "
                f"The largest t was {peak['t']:.2f} ({space.place_text(peak)})."
            )
        if rows["p"].isna().all():
            text += " No p-value was computed, and the peak of a map is above chance even in noise."
        elif is_group(rows).any():
            passing = clusters[label].query("significant == 1") if label in clusters else pd.DataFrame()
            noun = "place" if space.column else "cluster"
            text += f" Across the group, {counted(len(passing) or 'no', noun)} passed the corrected test"
            text += f" (smallest {p_text(passing['p'].min())})." if len(passing) else "."
            if not effect and 0.5 ** (count := data.headline["n"].max()) > ALPHA:
                text += f" With only {data.units(count)}, none could."
        else:
            text += f" {(rows['p'] <= ALPHA).sum():,} of {len(rows):,} places passed the corrected test."
        yield labelled(label, text)


def concerns(data: ReportData) -> Iterator[str]:
    settings, headline = data.settings, data.headline
    if "contrast" in headline and headline["p"].count() > 1 and "p_holm" not in headline:
        yield "The p-values are not corrected for the number of contrasts."
    if data.scores["p"].isna().all() and can_permute(data.job):
        yield 'There is no test against chance. Add "permutations": 1000 to the analysis.'
    elif (
        is_group(headline).any()
        and headline["p"].count()
        and not data.shares_training
        and 0.5 ** headline["n"].max() > ALPHA
    ):
        own = data.scores["p"][~is_group(data.scores)].dropna()
        alone = (
            f" On their own, {(own <= ALPHA).sum()} of {len(own)} scores pass theirs."
            if len(own) and "map" not in settings
            else ""
        )
        yield f"With {data.units(headline['n'].max())}, the group test cannot reach p ≤ 0.05.{alone}"
    if 0 < (count := settings.get("permutations", {}).get("n", 0)) < 100 and data.facts.permutations in (0, count):
        yield f"With {count} permutations, p cannot be below {1 / (count + 1):.2g}. Use 1,000 for a paper."
    elif data.facts.smallest_p > 0.01:
        yield f"The design has few distinct labellings, so p cannot be below {data.facts.smallest_p:.2g}."
    if not is_group(headline).any() and (tested := headline["n"].min()) < 100:
        yield f"Only {tested} samples were tested, so the score could be quite different on new data."
    if "holdout" in settings and not settings.get("confirm"):
        yield (
            "This is exploratory: the holdout has not been used. When the "
            "analysis is final, run it once with --confirm."
        )
