"""Takes each feature's mean, and its trend or its spread, out of each run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from dt_core.data.dataset import Dataset
from dt_core.errors import InputError, listing
from dt_core.machine import row_blocks
from dt_core.outputs.wording import in_words
from dt_core.steps.preparing import WITHIN, PrepareStep, rows_by_scope, scope_of


class Centring(PrepareStep):
    keys, works_in_place = {"within": WITHIN}, True
    participle: ClassVar[str]
    n_trends: ClassVar[int] = 1  # a constant, and then a line
    divides: ClassVar[bool] = False

    def apply(self, dataset: Dataset, file_fields: Sequence[str]) -> Dataset:
        scope = scope_of(dataset.attributes, self.get("within"), file_fields)
        matrix = dataset.samples.reshape(len(dataset.samples), -1)
        for rows in rows_by_scope(dataset.attributes, scope):
            if len(rows) <= self.n_trends:
                raise InputError(
                    f"{self.name} within {listing(scope)} would erase a group of only {len(rows)} samples."
                )
            trends = np.ones((self.n_trends, len(rows)))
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
                values *= varies / np.where(varies, spread, 1) if self.divides else varies
                matrix[own, block] = values
        return replace(dataset, centred_within=(*dataset.centred_within, tuple(scope)))

    def phrase(self) -> str:
        return f"{self.participle} within each {in_words(self.get('within', 'run'))}"


class Demean(Centring):
    name, participle = "demean", "centred"


class Detrend(Centring):
    name, participle, n_trends = "detrend", "linearly detrended", 2


class ZScore(Centring):
    name, participle, divides = "zscore", "z-scored", True
