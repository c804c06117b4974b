"""Samples with their attributes and axes, in the one form that the rest of the toolbox reads."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from dt_core.errors import InputError, shape_text, unknown
from dt_core.names import match_name


@dataclass(frozen=True, eq=False)
class Axes:
    """What a sample's axes mean. Whatever the source did not say is None."""

    names: tuple[str, ...] | None = None  # one per axis after the first, such as ("channel", "time")
    times: np.ndarray | None = None  # seconds, along the axis named "time"
    channels: tuple[str, ...] | None = None  # along the axis named "channel"
    channel_types: tuple[str, ...] | None = None
    features: tuple[str, ...] | None = None  # a table's column names

    def position(self, name: str) -> int | None:
        """Which of a sample's axes has this name."""
        return self.names.index(name) if self.names and name in self.names else None


@dataclass(frozen=True, eq=False)
class Dataset:
    samples: np.ndarray  # samples first
    attributes: pd.DataFrame  # its index is each sample's 0-based row as loaded
    axes: Axes

    def take(self, keep: np.ndarray) -> "Dataset":
        """The samples where `keep` is true; a view when they are adjacent."""
        rows = np.flatnonzero(keep)
        adjacent = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
        samples = self.samples[rows[0] : rows[-1] + 1] if adjacent else self.samples[rows]
        return replace(self, samples=samples, attributes=self.attributes.iloc[rows])


def column(attributes: pd.DataFrame, name: str) -> pd.Series:
    return attributes[match_name(name, attributes.columns, "attribute")]


def make_dataset(samples: Any, attributes: Any = None, axes: Any = None) -> Dataset:
    """Check and tidy what a loader returned or a script passed."""
    if isinstance(samples, pd.DataFrame) and axes is None:
        axes = Axes(features=tuple(map(str, samples.columns)))
    array = _sample_array(samples)
    return Dataset(array, attribute_table(attributes, array.shape), _checked_axes(axes, array.shape[1:]))


def _sample_array(samples: Any) -> np.ndarray:
    try:
        array = samples.toarray() if hasattr(samples, "toarray") else np.asarray(samples)
        if array.dtype == object:
            array = array.astype(float)
    except (ValueError, TypeError) as error:
        raise InputError(f"the samples must be numbers in one array, all of one shape ({error}).") from error
    if array.dtype.kind == "c":
        raise InputError("the samples are complex numbers. Save their magnitude, or their two parts.")
    if array.dtype.kind not in "biuf":
        raise InputError(f"the samples must be numbers, but they are text or other values ({array.dtype}).")
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"there are no samples: the array's shape is {array.shape}.")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return array[:, None] if array.ndim == 1 else array


def attribute_table(attributes: Any, shape: tuple[int, ...]) -> pd.DataFrame:
    if attributes is None:
        attributes = {}
    if not isinstance(attributes, Mapping | pd.DataFrame):
        raise InputError(
            f'attributes must be a dict or DataFrame, such as {{"category": labels}}, not {type(attributes).__name__}.'
        )
    table = {}
    for name, given in attributes.items():
        values = np.asarray(given, dtype=None if hasattr(given, "dtype") else object)
        if values.size != max(values.shape, default=1):
            raise InputError(f'attribute "{name}" is {shape_text(values.shape)}. It must be one value per sample.')
        if values.size != shape[0]:
            axis = shape.index(values.size) if values.size in shape else None
            raise InputError(
                f'attribute "{name}" has {values.size} values, but there are {shape[0]} samples (the data is '
                f"{shape_text(shape)}, samples first). "
                + (f'If samples are on axis {axis}, set "sample_axis".' if axis else "Give one per sample.")
            )
        table[str(name)] = tidy_values(values.ravel())
    return pd.DataFrame(table, index=pd.RangeIndex(shape[0]))


def tidy_values(values: np.ndarray) -> pd.Series:
    """Text without stray spaces, blanks as missing, and whole numbers as integers."""
    if values.dtype.kind in "biuf":
        series = pd.Series(values.astype(values.dtype.newbyteorder("=")))
    else:
        series = pd.Series([_tidy_value(value) for value in values.tolist()], dtype=object).infer_objects()
        if series.dtype == object and len({type(value) for value in series.dropna()}) > 1:
            series = series.map(str, na_action="ignore")
    if series.dtype.kind == "f":
        known = series.dropna()
        if ((known == known.round()) & (known.abs() < 2**53)).all():
            return series.astype("int64" if len(known) == len(series) else "Int64")
    return series


def _tidy_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic | list):
        items = np.ravel(np.asarray(value, dtype=object)).tolist()
        value = items[0] if len(items) == 1 else " ".join(map(str, items))
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return value.strip() or np.nan
    return np.nan if pd.isna(value) else value


def _checked_axes(given: Any, shape: tuple[int, ...]) -> Axes:
    described = dict(vars(given) if isinstance(given, Axes) else given or {})
    known = [field.name for field in fields(Axes)]
    for key, value in described.items():
        if key not in known:
            raise unknown("axes entry", key, known)
        if value is not None:
            described[key] = np.asarray(value, float) if key == "times" else tuple(map(str, value))
    axes = Axes(**described)
    if axes.names is not None and len(axes.names) != len(shape):
        raise InputError(
            f"axes names {len(axes.names)} axes, but each sample has {len(shape)} ({shape_text(shape)}). "
            "Name every axis but the samples'."
        )
    for name, values in (("time", axes.times), ("channel", axes.channels), ("channel", axes.channel_types)):
        position = axes.position(name)
        if values is not None and position is None:
            raise InputError(f'{name}s are given, but no axis is named "{name}". Name the axes too.')
        if values is not None and position is not None and len(values) != shape[position]:
            raise InputError(f"{len(values)} {name}s are given, but the {name} axis has {shape[position]}.")
    return axes
