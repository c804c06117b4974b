"""Figures of what a model used: patterns, and saliency beside its controls."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as MatplotlibFigure

from dt_core.data.connectivity import BETWEEN
from dt_core.outputs.figure import BLUE, GREY, Figure, name_ticks, panels
from dt_core.outputs.report_data import ReportData, by_tags
from dt_core.outputs.volumes import extent_of, on_grid, slices

_MOST_CLASSES, _MOST_POINTS = 8, 2000


def patterns(data: ReportData) -> Iterator[Figure]:
    for contrast, table in list(by_tags(data["patterns"]).items())[:1]:
        columns = [name for name in table if name.startswith("pattern") and table[name].notna().any()]
        if columns and "voxel" not in table:  # voxels × times have lost their places
            shown = columns[len(columns) == 2 :][:_MOST_CLASSES]  # two classes mirror each other
            titles = [name.removeprefix("pattern").removeprefix("_") for name in shown]
            figure, note = _features(data, table, shown, titles, "Pattern (data's unit)")
            what = (
                "the model's score for that class is high"
                if "classify_over" in data.settings
                else "the prediction is high"
            )
            whose = f", for {contrast}" if contrast else ""
            caption = f"How the data differs when {what}{whose} (Haufe et al. 2014).{note}"
            if "train_on" in data.settings:
                caption += " They are of a model of the train_on samples."
            yield Figure("patterns", "Patterns", f"{caption} They mean little if the model is at chance.", figure)


def saliency(data: ReportData) -> Iterator[Figure]:
    for table in list(by_tags(data["saliency"]).values())[:1]:
        columns = ["saliency", "random_weights", "shuffled_labels"]
        titles = ["Trained", "Random weights", "Shuffled labels"]
        figure, note = _features(data, table, columns, titles, "Evidence for the true answer")
        caption = f"What the network's answers rest on, beside two controls on the same scale.{note}"
        yield Figure("saliency", "Saliency", f"{caption} Trust only what the controls lack.", figure)


def _features(
    data: ReportData, table: pd.DataFrame, columns: list[str], titles: list[str], label: str
) -> tuple[MatplotlibFigure, str]:
    """In the sample's own layout, as far as a page allows."""
    first_value = next(n for n, name in enumerate(table) if name.startswith(("pattern", "saliency")))
    places, note = [name for name in table.columns[:first_value] if name not in ("loop", "contrast")], ""
    table = table.astype(dict.fromkeys(columns, np.float32))  # as in memory, so that a rebuilt figure is the same
    is_volume = len(places) == 3 and places[0] in ("x", "axis_1")
    if table["loop"].nunique() > 1 and is_volume:  # fine patterns do not line up between brains
        table, note = table[table["loop"] == table["loop"].iloc[0]], f" For {data.unit} {table['loop'].iloc[0]}."
    elif table["loop"].nunique() > 1:
        note = f" Mean over every {data.unit}."
    if is_volume:
        unit = "mm" if data.facts.affine else "index"
        return slices(*on_grid(table[[*places, *columns]], columns, data), titles, label, unit), note
    if len(places) > 2 and "vertex" not in places:
        places, note = [places[0], places[-1]], f"{note} Mean over {', '.join(places[1:-1])}."
    if "time" in places and table["time"].dtype.kind != "f":  # the data gave no times
        table = table.rename(columns={"time": "time point"})
        places = ["time point" if name == "time" else name for name in places]
    places = sorted(places, key=lambda name: name.startswith("time"))
    values = table.groupby(places, sort=False)[columns].mean()
    if places == ["feature"] and (ends := values.index.astype(str).str.split(BETWEEN)).map(len).isin([2]).all():
        regions = pd.Index([name for pair in ends for name in pair]).unique()
        pairs = pd.MultiIndex.from_tuples(map(tuple, ends))
        both = pd.concat([values.set_axis(pairs), values.set_axis(pairs.swaplevel())])
        return _images(
            both.reindex(pd.MultiIndex.from_product([regions] * 2, names=["region", "with"])), columns, titles, label
        ), note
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
    return figure, f"{note} One feature in {step} is drawn." if step > 1 else note


def _images(values: pd.DataFrame, columns: list[str], titles: list[str], label: str) -> MatplotlibFigure:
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
        if across.name == "with":
            name_ticks(axes.xaxis, across.tolist(), 14)
    name_ticks(grid[0].yaxis, down.tolist(), 14)
    grid[0].set_ylabel(_axis_label(down.name))
    figure.colorbar(image, ax=grid, label=label)
    return figure


def _axis_label(name: object) -> str:
    return "Time (s)" if name == "time" else str(name).replace("_", " ").capitalize()
