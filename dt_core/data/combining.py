"""Stacks the data sets of several files, lining their features up by name or position."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dt_core.data.dataset import Axes, Dataset, tidy_values
from dt_core.errors import InputError, listing, note, shape_text
from dt_core.names import RUN_TR

_SEPARATELY = 'To analyse them separately, put a {name} in the path and "loop_over" it.'


def combine(datasets: Sequence[Dataset], names: Sequence[object]) -> Dataset:
    """`names` say where each came from."""
    if len(datasets) == 1:
        return datasets[0]
    first = datasets[0]
    for dataset, name in zip(datasets, names, strict=True):
        if difference := axes_difference(first.axes, dataset.axes):
            raise InputError(f"{names[0]} and {name} have different {difference}. {_SEPARATELY}")
    axis, columns = _shared_features(datasets, names)
    shapes = [
        tuple(len(own) if own is not None and place == axis else size for place, size in enumerate(d.samples.shape[1:]))
        for d, own in zip(datasets, columns, strict=True)
    ]
    for shape, name in zip(shapes, names, strict=True):
        if shape != shapes[0]:
            raise InputError(
                f"samples are {shape_text(shapes[0])} in {names[0]}, but {shape_text(shape)} in {name}. {_SEPARATELY}"
            )
    sizes = [len(dataset.samples) for dataset in datasets]
    samples = np.empty((sum(sizes), *shapes[0]), np.result_type(*{dataset.samples.dtype for dataset in datasets}))
    for part, dataset, own in zip(np.split(samples, np.cumsum(sizes)[:-1]), datasets, columns, strict=True):
        part[:] = dataset.samples if own is None else dataset.samples.take(own, axis=axis + 1)
    axes = first.axes if columns[0] is None else first.axes.take(columns[0])
    if any(dataset.axes.tr != axes.tr for dataset in datasets):
        axes = replace(axes, tr=None)
        datasets = [
            replace(each, attributes=each.attributes.assign(**{RUN_TR: each.axes.tr})) if each.axes.tr else each
            for each in datasets
        ]
    if axes.events is not None:
        axes = replace(axes, events=pd.concat([dataset.axes.events for dataset in datasets]))
    return Dataset(samples, _stacked_attributes(datasets), axes)


def _stacked_attributes(datasets: Sequence[Dataset]) -> pd.DataFrame:
    spelling: dict[str, str] = {}
    tables = []
    for dataset in datasets:
        names = dataset.attributes.columns
        unambiguous = names.str.casefold().is_unique if len(names) else False
        renamed = {name: spelling.setdefault(name.casefold(), name) for name in names} if unambiguous else {}
        tables.append(dataset.attributes.rename(columns=renamed))
    table = pd.concat(tables, ignore_index=True)
    mixed = [name for name in table if table[name].dtype == object or table[name].dtype.kind == "f"]
    return table.assign(**{name: tidy_values(table[name].to_numpy()) for name in mixed})


def axes_difference(one: Axes, other: Axes, *, where_both_say: bool = False) -> str:
    """What keeps them from being lined up. With `where_both_say`, order and extra columns do not."""
    if where_both_say:
        said = [
            key
            for key in ("times", "frequencies", "grid", "affine")
            if all(vars(axes)[key] is not None for axes in (one, other))
        ]
        one, other = one.only(said), other.only(said)
    if one.names != other.names:
        return "axes"
    if one.grid != other.grid or not _are_close(one.affine, other.affine, 1e-3):
        return "voxel grids (shape or affine)"
    if not _are_close(one.times, other.times, 1e-6):
        spans = (
            f"{len(t)} from {t[0]:g} to {t[-1]:g} s" if t is not None else "none" for t in (one.times, other.times)
        )
        return f"time points ({', and '.join(spans)})"
    if not _are_close(one.frequencies, other.frequencies, 1e-6):
        return "frequencies"
    if set(one.features or ()) != set(other.features or ()):
        return f"columns ({listing(sorted(set(one.features or ()) ^ set(other.features or ())), 5)})"
    return ""


def _are_close(one: np.ndarray | None, other: np.ndarray | None, tolerance: float) -> bool:
    if one is None or other is None:
        return one is other
    return one.shape == other.shape and np.allclose(one, other, rtol=0, atol=tolerance)


def _shared_features(datasets: Sequence[Dataset], names: Sequence[object]) -> tuple[int, list[np.ndarray | None]]:
    """The labelled axis, and where along it each data set has the features that all have."""
    labels = [labelled for dataset in datasets if (labelled := dataset.axes.feature_labels()) is not None]
    if len(labels) < len(datasets) or all(own.equals(labels[0]) for own in labels):
        return 0, [None] * len(datasets)
    shared, everything = labels[0], labels[0]
    for own, name in zip(labels, names, strict=True):
        if not own.is_unique:
            raise InputError(f"{name} has two channels of the same name, so files cannot be lined up by name.")
        shared, everything = shared[shared.isin(own)], everything.union(own)
        if not len(shared):
            raise InputError(f"{name} has no channel or position in common with the files before it. {_SEPARATELY}")
    if len(lost := everything.difference(shared)):
        spelt = {
            label: name
            for each, own in zip(datasets, labels, strict=True)
            for label, name in zip(own, each.axes.channels or (), strict=False)
        }
        which = (
            f"channels {listing(map(spelt.get, lost))}"
            if datasets[0].axes.channels
            else f"{len(lost)} voxels or vertices"
        )
        note(f"Left out {which}, which not every file has.", is_warning=True)
    return datasets[0].axes.position("channel") or 0, [own.get_indexer(shared) for own in labels]
