"""The `prepare` steps. They use no labels, so they can be done once, before any split."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.dataset import Dataset, column, complete_column, tidy_values
from dt_core.data.parts import empty_features
from dt_core.data.selection import matching_values, ordered_values
from dt_core.errors import InputError, listing, located, log, require_known
from dt_core.machine import row_blocks
from dt_core.names import as_list, grouping_names

Step = dict[str, Any]
CENTRING_STEPS = ("detrend", "zscore", "demean")
_MOST_TIMES_BY_MATRIX = 2048
_KEYS = {  # required, then optional
    **dict.fromkeys(CENTRING_STEPS, ((), ("within",))),
    "shift": (("seconds",), ("within", "tr")),
    "crop": ((), ("tmin", "tmax")),
    "resample": (("hz",), ()),
    "transpose": (("axes",), ()),
    "average": (("by",), ()),
    "recode": (("attribute", "into"), ("as",)),
}


def check_steps(steps: Sequence[Step]) -> None:
    for number, step in enumerate(steps):
        required, optional = _KEYS[step["step"]]
        with located(f"data.prepare.{number}"):
            require_known(f"{step['step']} key", sorted(step.keys() - {"step", "comment"}), (*required, *optional))
            if missing := [key for key in required if key not in step]:
                raise InputError(f'{step["step"]} needs "{missing[0]}".')


def prepare(dataset: Dataset, steps: Sequence[Step], file_fields: Sequence[str], *, keep_given: bool) -> Dataset:
    """`file_fields` are the attributes that tell recordings apart. Samples are changed in place unless `keep_given`."""
    given = dataset.samples
    if any(step["step"] not in ("crop", "shift", "transpose", "recode") for step in steps):
        empty_features(dataset)  # names a NaN's place before arithmetic spreads it
    for number, step in enumerate(steps):
        with located(f"data.prepare.{number}"):
            kind = step["step"]
            if kind in CENTRING_STEPS:
                is_given = keep_given and np.may_share_memory(dataset.samples, given)
                samples = np.array(dataset.samples, _float_type(dataset.samples), order="C", copy=is_given or None)
                scope = _scope(dataset.attributes, step.get("within"), file_fields)
                dataset = _centre(replace(dataset, samples=np.require(samples, requirements="W")), kind, scope)
            elif kind == "shift":
                dataset = _shift(dataset, step, _scope(dataset.attributes, step.get("within"), file_fields))
            elif kind == "average":
                dataset = _average(dataset, _scope(dataset.attributes, step["by"], file_fields))
            else:
                others = {"crop": _crop, "resample": _resample, "transpose": _transpose, "recode": _recode}
                dataset = others[kind](dataset, step)
    return dataset


def _float_type(samples: np.ndarray) -> np.dtype:
    return np.result_type(samples.dtype, np.float32)


def _scope(attributes: pd.DataFrame, within: str | list[str] | None, file_fields: Sequence[str]) -> list[str]:
    """Run 1 of one subject, session or file is not run 1 of another."""
    named = partial(grouping_names, [name for name in attributes if not attributes[name].is_unique])
    runs = named("run") or named("chunk") or named("file")
    asked = runs if within is None else as_list(within)
    scope = [str(complete_column(attributes, name).name) for name in asked] + named("subject")
    if within is None or grouping_names(scope, "run|block|chunk"):
        scope += [*named("session"), *(name for name in file_fields if name in attributes)]
    return list(dict.fromkeys(scope))


def _members(attributes: pd.DataFrame, scope: list[str]) -> list[np.ndarray]:
    if not scope:
        return [np.arange(len(attributes))]
    return sorted(attributes.groupby(scope, dropna=False).indices.values(), key=lambda rows: rows[0])


def _centre(dataset: Dataset, kind: str, scope: list[str]) -> Dataset:
    """In place, feature by feature."""
    matrix = dataset.samples.reshape(len(dataset.samples), -1)
    for rows in _members(dataset.attributes, scope):
        if len(rows) < (3 if kind == "detrend" else 2):
            raise InputError(f"{kind} within {listing(scope)} would erase a group of only {len(rows)} samples.")
        trends = np.ones((1 + (kind == "detrend"), len(rows)))
        trends[1:] = np.arange(len(rows)) - (len(rows) - 1) / 2
        fitting = trends / np.vecdot(trends, trends)[:, None]
        own = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows
        for block in row_blocks(matrix.shape[1], len(rows)):
            values = matrix[own, block].astype(float)
            fitted = fitting @ values
            values -= trends.T @ fitted
            spread = np.sqrt(np.einsum("ij,ij->j", values, values) / len(rows))
            # Rounding error must not be blown up into a signal.
            varies = spread > 1e-12 * np.abs(fitted[0])
            values *= varies / np.where(varies, spread, 1) if kind == "zscore" else varies
            matrix[own, block] = values
    return replace(dataset, centred_within=(*dataset.centred_within, tuple(scope)))


def _shift(dataset: Dataset, step: Step, scope: list[str]) -> Dataset:
    """Give each volume the attributes of the one `seconds` before it."""
    tr = step.get("tr", dataset.axes.tr)
    if tr is None:
        raise InputError('shift needs the seconds between volumes. Give "tr" in this step.')
    lag = int(step["seconds"] / tr + 0.5)
    if abs(lag * tr - step["seconds"]) > 1e-3:
        log.info("A shift of %g s is rounded to %d volumes, or %g s.", step["seconds"], lag, lag * tr)
    runs = _members(dataset.attributes, scope)
    if min(map(len, runs)) <= lag:
        raise InputError(f"a shift of {lag} volumes leaves nothing of a run of {min(map(len, runs))}.")
    later = np.concatenate([rows[lag:] for rows in runs])
    earlier = np.concatenate([rows[: len(rows) - lag] for rows in runs])
    attributes = dataset.attributes.iloc[earlier].set_axis(dataset.attributes.index[later])
    return replace(dataset, samples=dataset.samples[later], attributes=attributes)


def _average(dataset: Dataset, scope: list[str]) -> Dataset:
    """Attributes that vary within an average are dropped."""
    groups = _members(dataset.attributes, scope)
    samples = np.empty((len(groups), *dataset.samples.shape[1:]), _float_type(dataset.samples))
    for mean, rows in zip(samples, groups, strict=True):
        mean[...] = dataset.samples[rows].mean(axis=0, dtype=float)
    values = dataset.attributes.groupby(scope, dropna=False).nunique(dropna=False).max()
    if (values > 1).any():
        log.info('Averaging drops %s. To select on one, add it to "by".', listing(values.index[values > 1]))
    attributes = dataset.attributes.drop(columns=values.index[values > 1]).iloc[[rows[0] for rows in groups]]
    return replace(dataset, samples=samples, attributes=attributes)


def _time_axis(dataset: Dataset) -> tuple[int, np.ndarray]:
    position, times = dataset.axes.position("time"), dataset.axes.times
    if position is None or times is None:
        raise InputError('this step needs a time axis. Give "axes" and "times" in loader_params.')
    return position + 1, times


def check_window(times: np.ndarray, *limits: float | None) -> None:
    for limit in limits:
        if limit is not None and abs(limit) > 10 * max(1, np.abs(times).max()):
            raise InputError(
                f"{limit:g} is far outside the data's {times[0]:g} to {times[-1]:g} s. Give times in seconds."
            )


def _recode(dataset: Dataset, step: Step) -> Dataset:
    """Values that are not listed stay as they are."""
    old = column(dataset.attributes, step["attribute"])
    new = old.astype(object)
    for name, values in step["into"].items():
        new = new.mask(old.isin(matching_values(old, values, strict=False)), name)
    if new.equals(old.astype(object)):
        raise InputError(f'"{old.name}" has none of the values to recode. It has: {listing(ordered_values(old))}.')
    recoded = {str(step.get("as", old.name)): tidy_values(new.to_numpy()).set_axis(old.index)}
    return replace(dataset, attributes=dataset.attributes.assign(**recoded))


def _crop(dataset: Dataset, step: Step) -> Dataset:
    axis, times = _time_axis(dataset)
    check_window(times, step.get("tmin"), step.get("tmax"))
    keep = (times >= step.get("tmin", -np.inf) - 1e-9) & (times <= step.get("tmax", np.inf) + 1e-9)
    if not keep.any():
        raise InputError(f"no time point is left: the data runs from {times[0]:g} to {times[-1]:g} s.")
    return replace(dataset, samples=dataset.samples.compress(keep, axis), axes=replace(dataset.axes, times=times[keep]))


def _resample(dataset: Dataset, step: Step) -> Dataset:
    """Polyphase resampling, whose low-pass filter prevents aliasing."""
    from scipy.signal import resample_poly

    axis, times = _time_axis(dataset)
    interval = (times[-1] - times[0]) / max(1, len(times) - 1)
    if interval <= 0 or not np.allclose(np.diff(times), interval, rtol=0.05):
        raise InputError("resampling needs evenly spaced time points.")
    ratio = Fraction(step["hz"] * interval).limit_denominator(1000)
    if not 0 < ratio <= 16:
        raise InputError(f"cannot go from {1 / interval:g} Hz to {step['hz']:g} Hz. Are the times in seconds?")
    samples, dtype = dataset.samples, _float_type(dataset.samples)

    def by_filter(values: np.ndarray, axis: int) -> np.ndarray:
        return resample_poly(values, ratio.numerator, ratio.denominator, axis, padtype="line")

    # It is linear, so for many short epochs one matrix does it far sooner. That would spread a NaN, though.
    is_short = len(times) <= min(_MOST_TIMES_BY_MATRIX, samples.size // len(times)) and not np.isnan(samples.sum())
    matrix, pieces = by_filter(np.eye(len(times)), 1).astype(dtype) if is_short else None, []
    for block in row_blocks(len(samples), samples[0].size):
        # The filter would turn an offset into ripple.
        level = np.nan_to_num(samples[block].mean(axis, dtype, keepdims=True))
        values = samples[block] - level
        piece = (
            by_filter(values, axis)
            if matrix is None
            else np.moveaxis(np.tensordot(values, matrix, (axis, 0)), -1, axis)
        )
        pieces.append(piece + level)
    samples = np.concatenate(pieces)
    times = times[0] + np.arange(samples.shape[axis]) * interval / float(ratio)
    return replace(dataset, samples=samples, axes=replace(dataset.axes, times=times))


def _transpose(dataset: Dataset, step: Step) -> Dataset:
    names, rank = dataset.axes.names, dataset.samples.ndim - 1
    order = [dataset.axes.position(axis) if isinstance(axis, str) else int(axis) for axis in step["axes"]]
    if len(order) == rank + 1 and order[0] == 0:
        order = order[1:]
    if set(order) == set(range(1, rank + 1)):  # counted with the samples as axis 0
        order = [axis and axis - 1 for axis in order]
    if len(order) != rank or set(order) != set(range(rank)):
        raise InputError(f'"axes" must list each of a sample\'s axes once: {listing(names or range(1, rank + 1))}.')
    places = np.array(order)
    axes = replace(dataset.axes, names=names and tuple(names[place] for place in places))
    return replace(dataset, samples=dataset.samples.transpose(0, *(places + 1)), axes=axes)
