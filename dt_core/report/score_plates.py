"""Figures of how well a model did, and of how it was tested."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap

from dt_core.report.findings import Findings, by_tags, is_group, tags_of
from dt_core.report.plates import BLUE, COLOURS, GREY, RED, Plate, first_few, name_ticks, panels, short

_MOST_CURVES, _MOST_POINTS, _MOST_COLUMNS = 30, 2000, 1500
_FEW_FOR_AN_INTERVAL = 10


def scores(findings: Findings) -> Iterator[Plate]:
    rows, fits, metric = findings.scores, findings["acc_summary"], findings.metric
    if len(rows) > 60 and tags_of(rows) and is_group(rows).any():
        rows = rows[is_group(rows)]
    if "map" in findings.settings or (len(rows) == 1 and metric not in fits):
        return
    parts = by_tags(rows, "loop")
    has_fits = metric in fits and metric != "log_likelihood" and "score_by" not in findings.settings
    figure, (axes,) = panels([""], (4.6 if len(rows) <= 12 else 9.6, 3.2))
    if len(rows) == 1 and has_fits and len(fits) > 1:
        several = fits["iteration"].nunique() > 1
        places = fits["iteration" if several else "fold"]
        axes.plot(places, fits[metric], "o", color=GREY, markersize=4, label="One fold")
        axes.axhline(rows["value"].iloc[0], color=BLUE, label="All folds")
        named = not several and fits["held_out"].notna().all() and fits["held_out"].astype(str).str.len().max() < 12
        name_ticks(axes.xaxis, fits["held_out"].tolist() if named else range(places.max() + 1), 12)
        axes.set_xlabel("Iteration" if several else f"Held-out {_grouping(findings)}" if named else "Fold")
        axes.axhline(rows["chance"].iloc[0], color=GREY, linestyle="--", label="Chance")
    else:
        own_fits = by_tags(fits, "loop") if has_fits else {}
        places = np.arange(len(rows))
        across = is_group(rows).to_numpy()
        dots = [
            (place + 0.18, value)
            for place, name in enumerate(parts)
            if name in own_fits
            for value in own_fits[name][metric][:50]
        ]
        if dots:
            axes.plot(*zip(*dots, strict=True), ".", color=GREY, alpha=0.5, markersize=4, label="One fold")
        axes.plot(places[~across], rows["value"][~across], "o", color=BLUE, label="All folds" if dots else None)
        if across.any() and len(group := findings["group"]):
            group = group[group["metric"] == metric]
            axes.vlines(places[across], group["ci_low"], group["ci_high"], color=RED)
            axes.plot(places[across], rows["value"][across], "D", color=RED, label="Mean and 95% interval")
        axes.hlines(rows["chance"], places - 0.5, places + 0.5, GREY, "--", label="Chance")
        name_ticks(axes.xaxis, list(parts), 60)
        axes.set_xlabel(", ".join([findings.unit] * (rows["loop"].nunique() > 1) + tags_of(rows)).capitalize())
    axes.set_ylabel(findings.metric_label)
    if metric in ("balanced_accuracy", "accuracy", "auc"):  # a close-up would make noise look like an effect
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, rows["chance"].min() - 0.05), max(high, min(1, rows["chance"].max() + 0.2)))
    figure.legend(loc="outside upper center", ncols=2 if len(axes.get_legend_handles_labels()[1]) > 3 else 3)
    caption = "On held-out data."
    if len(fits) > len(rows):
        caption += " Folds share training data, so their spread is not a confidence interval."
    if is_group(rows).any() and (count := rows["n"][is_group(rows)].max()) < _FEW_FOR_AN_INTERVAL:
        caption += f" With only {findings.units(count)}, the interval of the mean is too narrow."
    yield Plate("scores", "Scores", caption, figure)


def null(findings: Findings) -> Iterator[Plate]:
    if not len(table := findings["null"]) or "map" in findings.settings:
        return
    parts, observed = by_tags(table[table["metric"] == findings.metric], "loop"), by_tags(findings.scores, "loop")
    figure, grid = panels(
        [f"{name}{': ' * bool(name)}p = {observed[name]['p'].iloc[0]:.2g}" for name in parts], sharex=True
    )
    for axes, (name, rows) in zip(grid, parts.items(), strict=False):
        values = rows["value"].dropna().round(9)
        # Bins narrower than the steps of an accuracy would make a comb.
        step = np.diff(np.unique(values)).min(initial=np.inf) if values.nunique() > 1 else 0.01
        width = step * max(1, np.ceil(np.ptp(values) / 25 / step)) if len(values) else 1
        edges = np.arange(values.min() - step / 2, values.max() + width, width) if len(values) else 1
        axes.stairs(*np.histogram(values, edges), fill=True, color="#bbbbbb")
        axes.axvline(observed[name]["value"].iloc[0], color=RED)
    figure.supxlabel(findings.metric_label, fontsize=9)
    figure.supylabel("Permutations", fontsize=9)
    caption = "Grey: the whole analysis, rerun with shuffled labels. The line is the score with the true labels."
    yield Plate("null", "Against shuffled labels", caption + first_few(len(parts)), figure)


def confusion(findings: Findings) -> Iterator[Plate]:
    if not (parts := by_tags(findings["confusion"])):
        return
    figure, grid = panels(list(parts), (4.6, 3.7))
    for axes, rows in zip(grid, parts.values(), strict=False):
        names = rows["true"].unique()
        counts = rows.groupby(["true", "predicted"], sort=False)["count"].sum().to_numpy().reshape(len(names), -1)
        shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
        for (row, column), share in np.ndenumerate(shares) if len(names) <= 10 else ():
            axes.text(
                column,
                row,
                f"{share:.0f}",
                ha="center",
                va="center",
                color="white" if share > 55 else "black",
                in_layout=False,
            )
        name_ticks(axes.xaxis, list(names), 20)
        name_ticks(axes.yaxis, list(names), 20)
        axes.set(xlabel="Predicted", ylabel="True")
    if len(names) > 10:
        figure.colorbar(image, ax=grid, label="% of the true class")
    caption = (
        "Percent of each true class's test samples, over all folds and loop values. The diagonal is right answers."
    )
    yield Plate("confusion", "Confusion", caption + first_few(len(parts)), figure)


def roc(findings: Findings) -> Iterator[Plate]:
    if "classify_over" not in findings.settings or not (parts := by_tags(findings["predictions"])):
        return
    (figure, grid), rates, drawn = panels(list(parts), (4.6, 3.7)), np.linspace(0, 1, 101), False
    for axes, rows in zip(grid, parts.values(), strict=False):
        names = [name for name in rows if name.startswith("score_") and rows[name].notna().any()]
        true = rows["true"].astype(str).to_numpy()
        folds = list(rows.groupby(["loop", "iteration", "fold"]).indices.values())[:300]
        lines = {}
        for name, colour in zip(names[len(names) == 2 :], COLOURS, strict=False):
            is_member, values = true == name.removeprefix("score_"), rows[name].to_numpy()
            usable = [fold for fold in folds if 0 < is_member[fold].sum() < len(fold)]
            if not usable and 0 < is_member.sum() < len(true):  # as with one patient per fold
                usable = [np.arange(len(true))]
            if curves := [_hit_rates(is_member[fold], values[fold], rates) for fold in usable]:
                (lines[short(name.removeprefix("score_"))],) = axes.plot(
                    np.r_[0, rates], np.r_[0, np.mean(curves, axis=0)], color=colour
                )
        axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
        axes.set(xlabel="False positive rate", ylabel="True positive rate", aspect="equal")
        axes.legend(lines.values(), lines, loc="lower right", labelspacing=0.2).set_in_layout(False)
        drawn |= bool(lines)
    if drawn:
        caption = "Each class against the rest (at most eight), averaged over folds. The dashed line is chance."
        yield Plate("roc", "ROC curves", caption + first_few(len(parts)), figure)


def _hit_rates(is_member: np.ndarray, values: np.ndarray, rates: np.ndarray) -> np.ndarray:
    levels = np.unique(-values, return_inverse=True)[1]
    hits, alarms = (np.r_[0, np.cumsum(np.bincount(levels, side))] / side.sum() for side in (is_member, ~is_member))
    return np.interp(rates, alarms, hits)


def predicted(findings: Findings) -> Iterator[Plate]:
    if "classify_over" in findings.settings or not (parts := by_tags(findings["predictions"])):
        return
    figure, grid = panels(list(parts), (4.6, 3.7))
    for axes, (name, rows) in zip(grid, parts.items(), strict=False):
        some = rows[rows["iteration"] == 0]
        some, target = some[:: -(-len(some) // _MOST_POINTS)], short(findings.settings.get("regress_over", name))
        axes.plot(some["true"], some["predicted"], ".", color=BLUE, alpha=0.35, markeredgewidth=0)
        axes.axline((some["true"].mean(),) * 2, slope=1, color=GREY, linestyle="--", linewidth=1)
        axes.set(xlabel=f"Observed {target}", ylabel=f"Predicted {target}")
    caption = f"Held-out predictions, at most {_MOST_POINTS:,} of them. Perfect ones would lie on the dashed line."
    yield Plate("predicted", "Predicted against observed", caption + first_few(len(parts)), figure)


def loss(findings: Findings) -> Iterator[Plate]:
    if not len(table := findings["history"]):
        return
    (figure, (axes,)), lines = panels([""]), {}
    fits = list(table.groupby(["loop", *tags_of(table), "iteration", "fold"], sort=False))[:_MOST_CURVES]
    for column, label, colour in (("loss", "Training", BLUE), ("val_loss", "Validation", RED)):
        for _, rows in fits if table[column].notna().any() else ():
            style = {"marker": "."} if len(rows) == 1 else {}
            (lines[label],) = axes.plot(
                rows["epoch"], rows[column], color=colour, alpha=max(0.3, len(fits) ** -0.3), linewidth=1, **style
            )
    axes.set(xlabel="Epoch", ylabel="Loss")
    axes.xaxis.get_major_locator().set_params(integer=True)
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=2)
    caption = (
        f"A line per fit, at most {_MOST_CURVES}. Where validation loss turns up, the network has begun to memorise."
    )
    yield Plate("loss", "Training", caption, figure)


def splits(findings: Findings) -> Iterator[Plate]:
    if not len(table := findings["predictions"]):
        return
    keys = [name for name in ("contrast", "response", *["loop"] * ("loop_over" in findings.settings)) if name in table]
    table = table[(table[keys] == table[keys].iloc[0]).all(axis=1)]
    samples, columns = np.unique(table["sample"], return_inverse=True)
    fits = table.groupby(["iteration", "fold"], sort=False).ngroup().to_numpy()
    step = -(-len(samples) // _MOST_COLUMNS)  # merging columns would make test sets seem to overlap
    picture, shown = np.zeros((min(fits.max() + 1, 40), len(samples[::step]))), (fits < 40) & (columns % step == 0)
    codes, names = pd.factorize(table["true"], sort=True) if "classify_over" in findings.settings else (0 * fits, [])
    is_coloured = 0 < len(names) <= len(COLOURS)
    picture[fits[shown], columns[shown] // step] = 1 + codes[shown] * is_coloured
    figure, (axes,) = panels([""])
    extent = (-0.5, len(samples) - 0.5, len(picture) - 0.5, -0.5)
    axes.imshow(
        picture,
        cmap=ListedColormap(["#eeeeee", *COLOURS]),
        vmin=-0.5,
        vmax=len(COLOURS) + 0.5,
        aspect="auto",
        extent=extent,
    )
    name_ticks(axes.yaxis, range(len(picture)), 8)
    axes.set(xlabel="Samples that were ever tested, in the data's order", ylabel="Fit")
    if is_coloured:
        marks = [axes.plot([], [], "s", color=colour)[0] for colour in COLOURS[: len(names)]]
        figure.legend(
            marks,
            [short(name, 14) for name in names],
            loc="outside upper center",
            ncols=4,
            columnspacing=0.8,
            handletextpad=0,
        )
    whose = f", for {findings.unit} {table['loop'].iloc[0]}" * ("loop_over" in findings.settings)
    whose += f", in the contrast {table['contrast'].iloc[0]}" if "contrast" in table else ""
    whose += ". The first 40 fits are shown" * int(fits.max() >= 40)
    yield Plate(
        "splits", "The splits", f"Coloured samples were tested in that fit, and unseen by its model{whose}.", figure
    )


def _grouping(findings: Findings) -> str:
    group_by = findings.settings.get("group_by") or "group"
    return group_by if isinstance(group_by, str) else "/".join(group_by)
