"""Result files beyond the one table of each type: images, models, and a table for each layer."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from dt_core.errors import import_extra
from dt_core.files import whole_file
from dt_core.planning.plan import Loop, Plan
from dt_core.results.map_result import MapResult
from dt_core.results.places import write_volumes
from dt_core.results.result import Result
from dt_core.results.tsv import write_tsv


@dataclass(frozen=True)
class Attachment:
    name: tuple[str, ...]  # the parts after the stem; empty ones are left out
    write: Callable[[Result, Path], None]


def attachments(plan: Plan, types: list[str]) -> Iterator[Attachment]:
    """Known from the plan alone, so that names can be claimed before the work starts."""
    suffix = "keras" if plan.layers else "cdr" if plan.is_cdr else "skops"
    for loop in plan.loops:
        own = (loop.part.name if "loop_over" in plan.settings else "", loop.contrast)
        for kind in ("patterns", "saliency") if loop.part.layout.axes.grid and find_spec("nibabel") else ():
            if kind in types:
                yield Attachment((*own, f"{kind}.nii.gz"), partial(_write_features, kind, loop))
        if "trained_model" in types:
            yield Attachment((*own, f"trained_model.{suffix}"), partial(_write_model, (loop.index,)))
        for iteration, folds in enumerate(loop.splits) if "fold_models" in types else ():
            for fold in range(len(folds)):
                ending = f"iteration-{iteration}_fold-{fold}_model.{suffix}"
                yield Attachment((*own, ending), partial(_write_model, (loop.index, iteration, fold)))
    for layer in plan.settings.get("activations", ()):
        yield Attachment(("activations", f"{layer}.tsv"), partial(_write_activations, layer))
    if plan.settings.get("map", {}).get("type") == "searchlight":
        yield from _searchlights(plan, types)


def _searchlights(plan: Plan, types: list[str]) -> Iterator[Attachment]:
    import_extra("nibabel", "fmri")
    views, images = [(loop, view) for loop in plan.loops for view in loop.views], []
    for loop, view in views if "map" in types else ():
        columns = tuple(loop.columns(view.name, view.direction).values())
        images += [(columns, "values", "map"), *[(columns, "p", "map_p")] * ("permutations" in plan.settings)]
    groups = Counter(tuple(loop.columns(view.group, view.direction).values()) for loop, view in views)
    for columns, size in groups.items() if {"map", "group"} & set(types) and plan.settings["group_test"] else ():
        images += [(columns, "values", "map"), *[(columns, "p", "p")] * plan.has_independent_loops] * (size > 1)
    one_loop = not {"loop_over", "score_by"} & plan.settings.keys()
    for columns, field, ending in images:
        yield Attachment((*columns[one_loop:], f"{ending}.nii.gz"), partial(_write_map, columns, field))


def _write_map(columns: tuple[str, ...], field: str, result: Result, path: Path) -> None:
    assert isinstance(result, MapResult)
    (own,) = (each for each in result.maps if tuple(each.columns.values()) == columns)
    # Single precision would round a p of 0.05 up, past the usual threshold.
    values = own.p * (1 - 2.0**-23 * (own.p < 1)) if field == "p" else own.values
    write_volumes(path, values[:, None], np.asarray(own.positions), own.loop.part.layout.axes)


def _write_features(kind: str, loop: Loop, result: Result, path: Path) -> None:
    layout = loop.part.layout
    values = result.pattern_records()[loop.index].patterns if kind == "patterns" else result.saliency_of(loop.index)
    write_volumes(path, values, layout.columns(np.asarray(layout.axes.voxels).T).T, layout.axes)


def _write_model(key: tuple[int, ...], result: Result, path: Path) -> None:
    with whole_file(path) as partial_file:
        partial_file.write_bytes(result.model_files[key].data)


def _write_activations(layer: str, result: Result, path: Path) -> None:
    write_tsv(path, result.activations[layer])
