"""Each epoch's covariance between channels, which depends on neither the split nor the labels."""

from dataclasses import dataclass

import numpy as np

from dt_core.data.dataset import Axes
from dt_core.data.parts import Layout
from dt_core.errors import InputError
from dt_core.machine import require_room, row_blocks
from dt_core.steps.fitted import FittedStep, Side, StepInputs, Transform

ESTIMATOR = {
    "description": "Of each epoch's covariance. `oas` and `lwf` (Ledoit-Wolf) shrink it; `scm` does not.",
    "enum": ["oas", "lwf", "scm"],
}
ESTIMATORS = {"oas": "oracle-approximating shrinkage", "lwf": "Ledoit-Wolf shrinkage", "scm": "no shrinkage"}
_GAINS = {"mag": 1e9, "grad": 1e7}  # to the size of volts, as in MNE
_AXES = ("frequency", "channel", "time")


def epoch_shape(layout: Layout, step: str) -> tuple[int, int, int]:
    """Bands, channels and times."""
    names = layout.axes.names or ()
    if not {"time"} <= set(names) <= set(_AXES) or layout.shape[names.index("time")] < 3:
        raise InputError(
            f"{step} needs epochs of channels × times, so it cannot follow a step such as power, pca or tangent_space. "
            'In a map over time, give a "window". For an array, name its "axes" in loader_params.'
        )
    bands, channels, times = (layout.shape[names.index(name)] if name in names else 1 for name in _AXES)
    return bands, channels, times


def arrangement(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Bands × channels × times: each value's column, or -1 if it was dropped; and each channel's gain."""
    names = layout.axes.names or ()
    columns: np.ndarray = np.full(np.prod(layout.shape), -1, np.int32)
    columns[layout.columns(np.arange(len(columns)))] = np.arange(layout.n_features)
    shape = epoch_shape(layout, "this step")
    columns = columns.reshape(layout.shape).transpose([names.index(name) for name in _AXES if name in names])
    columns, types = columns.reshape(shape), layout.axes.channel_types or ()
    is_mixed = len(set(types)) > 1 and len(types) == columns.shape[1]
    return columns, np.array([_GAINS.get(kind, 1.0) for kind in types]) if is_mixed else np.ones(columns.shape[1])


def as_epochs(values: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Samples × bands × channels × times, as a new array."""
    return values.take(columns, axis=1) * ((columns >= 0) * gains[:, None])


def log_power(matrix: np.ndarray, layout: Layout) -> tuple[np.ndarray, Layout]:
    """Samples × each channel's, in each band."""
    axis, blocks = (layout.axes.position("time") or 0) + 1, row_blocks(*matrix.shape)
    power = np.concatenate([layout.for_network(matrix[rows]).var(axis, float) for rows in blocks])
    return np.nan_to_num(np.log10(power.clip(1e-300))).reshape(len(power), -1), without_time(layout)


def without_time(layout: Layout) -> Layout:
    shape = tuple(size for name, size in zip(layout.axes.names or (), layout.shape, strict=True) if name != "time")
    return Layout(shape, None, layout.axes.without("time"))


class Covariances(FittedStep):
    """It comes before each step that works on them, so it has no name of its own."""

    replaces_features = is_per_sample = reads_power = True
    is_linear = False

    def layout_after(self, layout: Layout, inputs: StepInputs, n_train: int) -> Layout:
        bands, channels, times = epoch_shape(layout, self["for"])
        if self["estimator"] == "scm" and self["invertible"] and times <= channels:
            raise InputError(f'{times} time points are too few for {channels} channels. Use "estimator": "oas".')
        require_room(
            24 * len(inputs.cells) * bands * channels**2, f"the covariances of {channels} channels", 'Use "picks".'
        )
        return self.layout_left(layout, inputs, None, 0)

    def layout_left(self, layout: Layout, inputs: StepInputs, transform: Transform | None, width: int) -> Layout:
        bands, channels, _ = epoch_shape(layout, self["for"])
        return Layout((bands, channels, channels), None, Axes())

    def fit(self, train: Side, layout: Layout, inputs: StepInputs) -> Transform:
        return TrialCovariances(*arrangement(layout), np.array(self["estimator"]))


class CovarianceStep(FittedStep):
    """Its samples are bands × channels × channels."""

    replaces_features, is_linear, scaling_after = True, False, "dataset"
    inverts = True  # single trials' covariances

    def preceded_by(self) -> list[FittedStep]:
        shared = {key: self[key] for key in ("estimator", "input") if key in self.settings}
        return [Covariances(shared | {"for": self.get("for") or self.name, "invertible": self.inverts})]


@dataclass(frozen=True, eq=False)
class TrialCovariances(Transform):
    columns: np.ndarray
    gains: np.ndarray
    estimator: np.ndarray

    def __call__(self, values: np.ndarray, confounds: np.ndarray) -> np.ndarray:
        bands, channels, times = self.columns.shape
        found = np.empty((len(values), bands, channels, channels))
        for rows in row_blocks(*values.shape):
            epochs = as_epochs(values[rows], self.columns, self.gains)
            epochs -= epochs.mean(axis=-1, keepdims=True)
            found[rows] = _shrunk(epochs @ epochs.mT / times, epochs, str(self.estimator))
        return found.reshape(len(values), bands * channels**2)


def _shrunk(covariances: np.ndarray, epochs: np.ndarray, estimator: str) -> np.ndarray:
    """As scikit-learn's `oas` and `ledoit_wolf`, for all epochs at once."""
    if estimator == "scm":
        return covariances
    channels, times = epochs.shape[-2:]
    level, squares = np.trace(covariances, 0, -2, -1) / channels, np.square(covariances).sum(axis=(-2, -1))
    if estimator == "oas":
        noise = (squares + (channels * level) ** 2) / (times + 1)
    else:
        noise = (np.square(np.einsum("...ct,...ct->...t", epochs, epochs)).mean(axis=-1) - squares) / times
    distance = squares - channels * level**2
    amount = (noise / np.where(distance > 0, distance, np.inf)).clip(0, 1)[..., None, None]
    return (1 - amount) * covariances + amount * level[..., None, None] * np.eye(channels)


def signed(filters: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """For components × channels: those filters, and their patterns, each with its largest value positive."""
    patterns = filters @ covariance
    largest = np.take_along_axis(patterns, np.abs(patterns).argmax(axis=1, keepdims=True), axis=1)
    return np.array([filters, patterns]) * np.where(largest < 0, -1, 1)
