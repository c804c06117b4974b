"""MATLAB files, v4 to v7.3."""

from collections.abc import Sequence
from functools import partial, reduce
from operator import getitem
from typing import Any

import numpy as np

from dt_core.data.matlab import is_fieldtrip, read_matlab
from dt_core.data.variables import Loaded, Variables, arrange, flatten, wanted_names
from dt_core.errors import InputError
from dt_core.names import as_list


def load_mat(
    path: str,
    samples: str | list[str] | None = None,
    attributes: str | Sequence[str] | None = None,
    sample_axis: int | None = None,
    axes: Sequence[str] | None = None,
    times: str | Sequence[float] | None = None,
    time_unit: str | None = None,
    channels: str | Sequence[str] | None = None,
    frequencies: str | Sequence[float] | None = None,
) -> Loaded:
    """`samples`, `attributes` and `times` name variables, with dots for a struct's fields."""
    along = {"times": times, "channels": channels, "frequencies": frequencies}
    content = read_matlab(path, partial(wanted_names, samples, attributes, along))
    if samples is None and any(map(is_fieldtrip, content.values())):
        raise InputError('it holds a FieldTrip struct. Use "loader": "mne".')
    variables = dict(flatten(content))
    cosmo = [name.removesuffix("samples") for name in variables if name.rpartition(".")[2] == "samples"]
    cosmo = [prefix for prefix in cosmo if any(name.startswith(f"{prefix}sa.") for name in variables)]
    if len(cosmo) == 1 and samples in (None, f"{cosmo[0]}samples", cosmo[0][:-1]):
        dataset = reduce(getitem, cosmo[0].split(".")[:-1], content)
        return _with_dimensions(_cosmo_dataset(variables, cosmo[0], attributes), dataset)
    return arrange(variables, samples, attributes, sample_axis, axes, along, time_unit)


def _cosmo_dataset(variables: Variables, prefix: str, attributes: str | Sequence[str] | None) -> Loaded:
    """CoSMoMVPA keeps attributes in `sa`, and voxel positions, counted from 1, in `fa` and `a.vol`."""
    fields = {name.removeprefix(prefix): value for name, value in variables.items() if name.startswith(prefix)}
    names = [f"{prefix}sa.{name}" if f"sa.{name}" in fields else name for name in as_list(attributes)]
    if attributes is None:
        names = [prefix + name for name, value in fields.items() if name.startswith("sa.") and value.ndim == 1]
    samples, described, axes = arrange(variables, f"{prefix}samples", names, 0, None, {})
    if {"fa.i", "fa.j", "fa.k", "a.vol.mat", "a.vol.dim"} <= fields.keys():
        voxels = np.column_stack([fields[f"fa.{axis}"] for axis in "ijk"]).astype(int) - 1
        affine = fields["a.vol.mat"].astype(float)
        affine[:, 3] = affine.sum(axis=1)
        axes = {"names": ["voxel"], "voxels": voxels, "affine": affine, "grid": fields["a.vol.dim"]}
    return samples, described, axes


def _with_dimensions(loaded: Loaded, dataset: dict[str, Any]) -> Loaded:
    """For M/EEG, `fa` says which channel, time or frequency each column is, and `a.fdim` names those."""
    dimensions = dataset.get("a", {}).get("fdim", {})
    labels = [str(label) for label in np.ravel(dimensions.get("labels", []))]
    if "chan" not in labels:
        return loaded
    values = dict(zip(labels, dimensions["values"] if len(labels) > 1 else [dimensions["values"]], strict=True))
    used, places = zip(
        *(np.unique(np.ravel(dataset["fa"][label]).astype(int) - 1, return_inverse=True) for label in labels),
        strict=True,
    )
    samples = np.full((len(loaded[0]), *map(len, used)), np.nan, np.result_type(loaded[0], np.float32))
    samples[:, *places] = loaded[0]
    along = {label: np.ravel(values[label])[own] for label, own in zip(labels, used, strict=True)}
    names = [{"chan": "channel", "freq": "frequency"}.get(label, label) for label in labels]
    return (
        samples,
        loaded[1],
        {"names": names, "channels": along["chan"], "times": along.get("time")} | {"frequencies": along.get("freq")},
    )
