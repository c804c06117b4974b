"""One loop value's data as a matrix of finite numbers, and what is known of it without loading it again."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dt_core.data.dataset import Axes, Dataset
from dt_core.errors import InputError, log
from dt_core.machine import row_blocks

_MOST_COLUMNS_EXAMINED = 256


@dataclass(frozen=True, eq=False)
class Layout:
    """How a matrix's columns sit in a sample as it was loaded."""

    shape: tuple[int, ...]
    kept: np.ndarray | None  # flat positions of the columns, when features were dropped
    axes: Axes

    @property
    def n_features(self) -> int:
        return int(np.prod(self.shape)) if self.kept is None else len(self.kept)

    @property
    def network_shape(self) -> tuple[int, ...]:
        return self.shape if len(self.shape) > 1 else (self.n_features,)

    def columns(self, per_feature: np.ndarray) -> np.ndarray:
        """Keep, along the last axis, the entries of the features that were kept."""
        return per_feature if self.kept is None else per_feature[..., self.kept]

    def for_network(self, matrix: np.ndarray) -> np.ndarray:
        """Rows back in their shape, with zeros where features were dropped."""
        if self.kept is not None and len(self.shape) > 1:
            whole = np.zeros((len(matrix), int(np.prod(self.shape))), matrix.dtype)
            whole[:, self.kept] = matrix
            matrix = whole
        return matrix.reshape(len(matrix), *self.network_shape)


@dataclass(frozen=True, eq=False)
class Part:
    name: str  # the loop value, or "all"
    attributes: pd.DataFrame
    layout: Layout
    matrix: Callable[[], np.ndarray]  # samples × features

    @cached_property
    def digest(self) -> str:
        matrix = self.matrix()
        digest = hashlib.sha256(f"{matrix.dtype} {self.layout.shape}".encode())
        for block in row_blocks(*matrix.shape):
            digest.update(np.ascontiguousarray(matrix[block]).data)
        digest.update(self.attributes.to_csv(lineterminator="\n").encode())
        digest.update(repr((self.layout.axes.names, self.layout.axes.channel_types)).encode())
        if self.layout.kept is not None:
            digest.update(self.layout.kept.data)
        return digest.hexdigest()


def finite_matrix(dataset: Dataset) -> tuple[np.ndarray, Layout]:
    """Flatten the samples, drop features that are always NaN, and refuse any other NaN or infinity."""
    matrix = np.ascontiguousarray(dataset.samples).reshape(len(dataset.samples), -1)
    layout = Layout(dataset.samples.shape[1:], None, dataset.axes)
    if matrix.dtype.kind != "f" or all(np.isfinite(matrix[block]).all() for block in row_blocks(*matrix.shape)):
        return matrix, layout
    always_nan = np.ones(matrix.shape[1], bool)
    for block in row_blocks(*matrix.shape):
        always_nan &= np.isnan(matrix[block]).all(axis=0)
    if always_nan.all():
        raise InputError("every value in the data is NaN.")
    if always_nan.any():
        log.info("Dropped %d of %d features, which are NaN in every sample.", always_nan.sum(), len(always_nan))
        layout = Layout(layout.shape, np.flatnonzero(~always_nan), layout.axes)
        matrix = matrix.take(np.flatnonzero(~always_nan), axis=1)
    _refuse_gaps(matrix, layout, dataset.attributes.index)
    return matrix, layout


def _refuse_gaps(matrix: np.ndarray, layout: Layout, loaded_rows: pd.Index) -> None:
    gaps = np.concatenate([(~np.isfinite(matrix[block])).sum(axis=1) for block in row_blocks(*matrix.shape)])
    if gaps.any():
        row = np.flatnonzero(gaps)[0]
        place = int(np.flatnonzero(~np.isfinite(matrix[row]))[0])
        raise InputError(
            f"the data has {gaps.sum()} NaN or infinite values, in {np.count_nonzero(gaps)} samples. The first "
            f"is {'NaN' if np.isnan(matrix[row, place]) else 'infinite'}, in sample {loaded_rows[row]} at "
            f'{feature_name(layout, place)} (counting from 0). Fix them, or leave those samples out with "select".'
        )


def feature_name(layout: Layout, place: int) -> str:
    flat = place if layout.kept is None else int(layout.kept[place])
    if layout.axes.features:
        return f'column "{layout.axes.features[flat]}"'
    position = [int(index) for index in np.unravel_index(flat, layout.shape)]
    if layout.axes.names:
        return ", ".join(f"{name} {index}" for name, index in zip(layout.axes.names, position, strict=True))
    return f"feature {position[0] if len(position) == 1 else tuple(position)}"


def copy_of_target(matrix: np.ndarray, labels: np.ndarray) -> int | None:
    """A column with one value per class and another for each class: the labels, perhaps recoded."""
    _, first_rows = np.unique(labels, return_index=True)
    codes = matrix[first_rows]
    suspects = np.arange(matrix.shape[1])
    for row in range(len(matrix)):
        suspects = suspects[matrix[row, suspects] == codes[labels[row], suspects]]
        if row == 0:
            suspects = suspects[(np.diff(np.sort(codes[:, suspects].astype(float), axis=0), axis=0) != 0).all(0)]
        if not len(suspects):
            return None
    return int(suspects[0])


def is_centred_within(matrix: np.ndarray, groups: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the groups' means agree far better than the noise in their samples allows."""
    values = pd.DataFrame(matrix[:, :: -(-matrix.shape[1] // _MOST_COLUMNS_EXAMINED)], dtype=float)
    noise = (values - values.groupby(labels).transform("mean")).pow(2).mean()
    between = (values.groupby(groups).transform("mean") - values.mean()).pow(2).sum() / groups.max()
    varying = noise > 1e-12 * values.pow(2).mean()
    # Chance alone gives a ratio near 1.
    return bool(varying.any() and (between[varying] / noise[varying]).mean() < 1e-4)
