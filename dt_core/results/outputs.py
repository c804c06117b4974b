"""The files that results of every method have: tables, and the images of a map."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dt_core.errors import import_extra
from dt_core.files import whole_file
from dt_core.outputs.output import Output
from dt_core.outputs.tsv import write_tsv
from dt_core.planning.plan import Plan
from dt_core.planning.subanalysis import SubAnalysis
from dt_core.results.maps import MapResult
from dt_core.spaces.base import Space


def table_output(name: str, missing: str = "NA") -> Output:
    return Output((f"{name}.tsv",), lambda result, path: write_tsv(path, getattr(result, name), missing))


def loop_output(plan: Plan, loop: SubAnalysis, ending: str, write: Any) -> Output:
    """A file for each loop value and contrast."""
    return Output((loop.part.name if "loop_over" in plan.settings else "", loop.contrast, ending), write)


def write_model(key: tuple[int, ...], result: Any, path: Path) -> None:
    with whole_file(path) as partial_file:
        partial_file.write_bytes(result.model_files[key].data)


def common_outputs(plan: Plan, types: Collection[str]) -> Iterator[Output]:
    """The tables that were asked for and apply."""
    as_images = bool(plan.space and plan.space.is_image)
    yield from (table_output(name) for name in types if name in plan.tables and not (name == "map" and as_images))
    if as_images:
        yield from _map_images(plan, types)


def _map_images(plan: Plan, types: Collection[str]) -> Iterator[Output]:
    import_extra("nibabel", "fmri")
    views, images = [(loop, view) for loop in plan.loops for view in loop.views], []
    for loop, view in views if "map" in types else ():
        columns = tuple(loop.columns_of(view).values())
        images.append((columns, "values", "map"))
        if "permutations" in plan.settings:
            images.append((columns, "p", "map_p"))
    groups = Counter(tuple(loop.columns_of(view, of_group=True).values()) for loop, view in views)
    if {"map", "group"} & set(types) and plan.settings["group_test"]:
        for columns in (columns for columns, size in groups.items() if size > 1):
            images.append((columns, "values", "map"))
            if plan.has_group_test:
                images.append((columns, "p", "p"))
                if "test" in plan.settings["group_test"]:
                    images.append((columns, "t", "t"))
    is_looped = bool({"loop_over", "score_by"} & plan.settings.keys())
    assert plan.space
    for columns, field, ending in images:
        for extension in plan.space.extensions(plan.loops[0].part.layout):
            name = (*(columns if is_looped else columns[1:]), ending + extension)
            yield Output(name, partial(_write_map, plan.space, columns, field))


def _write_map(space: Space, columns: tuple[str, ...], field: str, result: MapResult, path: Path) -> None:
    (own,) = (each for each in result.maps if tuple(each.columns.values()) == columns)
    # Single precision would round a p of 0.05 up, past the usual threshold.
    values = own.p * (1 - 2.0**-23 * (own.p < 1)) if field == "p" else getattr(own, field)
    assert own.loop.places
    space.write(path, values, np.asarray(own.positions), own.loop.places, result.inputs)
