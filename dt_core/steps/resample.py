"""Polyphase resampling, whose low-pass filter prevents aliasing."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from dt_core.data.dataset import Dataset
from dt_core.errors import InputError
from dt_core.machine import row_blocks
from dt_core.steps.preparing import PrepareStep, float_type, time_axis

_MOST_TIMES_BY_MATRIX = 2048


class Resample(PrepareStep):
    name, required = "resample", ("hz",)
    keys = {"hz": {"description": "The new sampling rate.", "type": "number", "exclusiveMinimum": 0}}

    def apply(self, dataset: Dataset, file_fields: Sequence[str]) -> Dataset:
        from scipy.signal import resample_poly

        axis, times = time_axis(dataset)
        interval = (times[-1] - times[0]) / max(1, len(times) - 1)
        if interval <= 0 or not np.allclose(np.diff(times), interval, rtol=0.05):
            raise InputError("resampling needs evenly spaced time points.")
        ratio = Fraction(self["hz"] * interval).limit_denominator(1000)
        if not 0 < ratio <= 16:
            raise InputError(f"cannot go from {1 / interval:g} Hz to {self['hz']:g} Hz. Are the times in seconds?")
        samples, dtype = dataset.samples, float_type(dataset.samples)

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

    def phrase(self) -> str:
        return f"resampled to {self['hz']} Hz"
