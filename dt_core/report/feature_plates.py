"""Figures of what a model used: patterns, saliency beside its controls, and impulse responses."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dt_core.report.findings import Findings, by_tags
from dt_core.report.plates import BLUE, GREY, Plate, first_few, name_ticks, panels
from dt_core.report.volumes import extent_of, on_grid, slices

_MOST_CLASSES, _MOST_POINTS = 8, 2000


def patterns(findings: Findings) -> Iterator[Plate]:
    for contrast, table in list(by_tags(findings["patterns"]).items())[:1]:
        columns = [name for name in table if name.startswith("pattern") and table[name].notna().any()]
        if columns:
            shown = columns[len(columns) == 2 :][:_MOST_CLASSES]  # two classes mirror each other
            titles = [name.removeprefix("pattern").removeprefix("_") for name in shown]
            figure, note = _features(findings, table, shown, titles, "Pattern (data's unit)")
            what = (
                "the model's score for that class is high"
                if "classify_over" in findings.settings
                else "the prediction is high"
            )
            caption = (
                f"How the data differs when {what}{f', for {contrast}' * bool(contrast)} (Haufe et al. 2014).{note}"
            )
            caption += " They are of a model of the train_on samples." * ("train_on" in findings.settings)
            yield Plate("patterns", "Patterns", f"{caption} They mean little if the model is at chance.", figure)


def saliency(findings: Findings) -> Iterator[Plate]:
    for table in list(by_tags(findings["saliency"]).values())[:1]:
        columns = ["saliency", "random_weights", "shuffled_labels"]
        titles = ["Trained", "Random weights", "Shuffled labels"]
        figure, note = _features(findings, table, columns, titles, "Evidence for the true answer")
        caption = f"What the network's answers rest on, beside two controls on the same scale.{note}"
        yield Plate("saliency", "Saliency", f"{caption} Trust only what the controls lack.", figure)


def _features(
    findings: Findings, table: pd.DataFrame, columns: list[str], titles: list[str], label: str
) -> tuple[Figure, str]:
    """In the sample's own layout, as far as a page allows."""
    first_value = next(n for n, name in enumerate(table) if name.startswith(("pattern", "saliency")))
    places, note = [name for name in table.columns[:first_value] if name not in ("loop", "contrast")], ""
    table = table.astype(dict.fromkeys(columns, np.float32))  # as in memory, so that a rebuilt figure is the same
    is_volume = len(places) == 3 and places[0] in ("x", "axis_1")
    if table["loop"].nunique() > 1 and is_volume:  # fine patterns do not line up between brains
        table, note = table[table["loop"] == table["loop"].iloc[0]], f" For {findings.unit} {table['loop'].iloc[0]}."
    elif table["loop"].nunique() > 1:
        note = f" Mean over every {findings.unit}."
    if is_volume:
        unit = "mm" if findings.facts("affine") else "index"
        return slices(*on_grid(table[[*places, *columns]], columns, findings), titles, label, unit), note
    if len(places) > 2 and "vertex" not in places:
        places, note = [places[0], places[-1]], f"{note} Mean over {', '.join(places[1:-1])}."
    if "time" in places and table["time"].dtype.kind != "f":  # the data gave no times
        table = table.rename(columns={"time": "time point"})
        places = [name + " point" * (name == "time") for name in places]
    places = sorted(places, key=lambda name: name.startswith("time"))
    values = table.groupby(places, sort=False)[columns].mean()
    if len(places) == 2 and "vertex" not in places:
        return _images(values, columns, titles, label), note
    figure, grid = panels(titles, (4.6, 2.8), sharey=True, sharex=True)
    step = -(-len(values) // _MOST_POINTS)
    for axes, column in zip(grid, columns, strict=True):
        if len(values) <= 40 and places != ["time"]:
            axes.bar(range(len(values)), values[column], color=BLUE)
            name_ticks(axes.xaxis, values.index.tolist(), 40 // min(len(grid), 3))
        else:
            across = values.index if places == ["time"] else np.arange(len(values))
            axes.plot(across[::step], values[column].to_numpy()[::step], color=BLUE, linewidth=0.7)
        axes.axhline(0, color=GREY, linewidth=0.6)
    figure.supxlabel(_axis_label(places[-1]), fontsize=9)
    figure.supylabel(label, fontsize=9)
    return figure, note + f" One feature in {step} is drawn." * (step > 1)


def _images(values: pd.DataFrame, columns: list[str], titles: list[str], label: str) -> Figure:
    figure, grid = panels(titles, (4.6, 3.2), sharex=True, sharey=True)
    limit, (down, across) = values.abs().max(axis=None), (values.index.unique(level) for level in (0, 1))
    across = across.sort_values() if across.dtype.kind in "iuf" else across
    positions = across.to_numpy(float) if across.name == "time" else np.arange(len(across))
    for axes, column in zip(grid, columns, strict=True):
        cells = values[column].unstack().reindex(index=down, columns=across)
        edges = extent_of(positions, np.arange(len(down)))
        image = axes.imshow(
            cells, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", extent=(*edges[:2], *edges[:1:-1])
        )
        axes.set_xlabel(_axis_label(across.name))
    name_ticks(grid[0].yaxis, down.tolist(), 14)
    grid[0].set_ylabel(_axis_label(down.name))
    figure.colorbar(image, ax=grid, label=label)
    return figure


def _axis_label(name: object) -> str:
    return "Time (s)" if name == "time" else str(name).replace("_", " ").capitalize()


def impulse_responses(findings: Findings) -> Iterator[Plate]:
    if not len(table := findings["irf"]):
        return
    table, note = _first_loop(findings, table)
    for parameter, own in table.groupby("parameter", sort=False):
        parts = _by_response(own, "term")
        figure, grid = panels(list(parts), (4.6, 3.0), sharex=True)
        for axes, rows in zip(grid, parts.values(), strict=False):
            whole, levels = rows[rows["level"] == "population"], rows[rows["level"] != "population"]
            for _, level in list(levels.groupby("level", sort=False))[:30]:
                axes.plot(level["lag"], level["estimate"], color=GREY, alpha=0.3, linewidth=0.6)
            axes.fill_between(whole["lag"], whole["lower"], whole["upper"], color=BLUE, alpha=0.25, linewidth=0)
            axes.plot(whole["lag"], whole["estimate"], color=BLUE)
            axes.axhline(0, color=GREY, linewidth=0.6)
        grid[0].set_xlim(0, _active_until(own[own["level"] == "population"]))
        changed = own["response"].iloc[0] if own["response"].nunique() == 1 else "the response"
        figure.supxlabel("Time since the event (s)", fontsize=9)
        figure.supylabel(f"Change in {changed if parameter == 'mean' else f'its {parameter}'}", fontsize=9)
        thin = " Thin lines are up to 30 levels of the random effects." * (own["level"].nunique() > 1)
        caption = (
            f"The effect of one unit of each predictor, with its 95% band at "
            f"each lag.{thin}{note}{first_few(len(parts))}"
        )
        ending = "" if parameter == "mean" else f" of the {parameter}"
        yield Plate(f"irf_{parameter}", f"Impulse responses{ending}", caption, figure)


def surfaces(findings: Findings) -> Iterator[Plate]:
    if not len(table := findings["irf_surface"]):
        return
    table, note = _first_loop(findings, table[table["other_value"].isna()])
    parts = _by_response(table, "term")
    figure, grid = panels(list(parts), (4.6, 3.0))
    for axes, rows in zip(grid, parts.values(), strict=False):
        cells, limit = rows.pivot_table("estimate", "value", "lag"), rows["estimate"].abs().max()
        mesh = axes.pcolormesh(
            cells.columns, cells.index, cells, cmap="RdBu_r", vmin=-limit, vmax=limit, rasterized=True
        )
        axes.set(xlabel="Time since the event (s)", ylabel="Predictor's value", xlim=(0, _active_until(table)))
        figure.colorbar(mesh, ax=axes, label="Change")
    caption = f"An event's effect at each value of a predictor, less that at its mean.{note}{first_few(len(parts))}"
    yield Plate("irf_surface", "Non-linear effects", caption, figure)


def _first_loop(findings: Findings, table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    first = table["loop"].iloc[0]
    return table[table["loop"] == first], f" For {findings.unit} {first}." * (table["loop"].nunique() > 1)


def _by_response(table: pd.DataFrame, name: str) -> dict[str, pd.DataFrame]:
    several = table["response"].nunique() > 1
    return by_tags(table if several else table.drop(columns="response"), name)


def _active_until(table: pd.DataFrame) -> float:
    """A little past the last lag at which a curve is still 3% of its peak. Those that are clearly not zero decide."""
    sizes, clear = table["estimate"].abs(), table["lower"] * table["upper"] > 0
    active = table["lag"][clear & (sizes > 0.03 * sizes.groupby([table["response"], table["term"]]).transform("max"))]
    return float(min(table["lag"].max(), 1.4 * active.max()) if active.any() else table["lag"].max())
