"""Makes one sample of those that share some attributes. Attributes that vary within an average are dropped."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dt_core.data.dataset import Dataset
from dt_core.errors import listing, log
from dt_core.outputs.wording import in_words
from dt_core.steps.preparing import ATTRIBUTES, PrepareStep, float_type, rows_by_scope, scope_of


class Average(PrepareStep):
    name, required = "average", ("by",)
    keys = {
        "by": {
            "description": "Samples with the same values of these attributes become one.",
            **ATTRIBUTES,
            "minItems": 1,
        }
    }

    def apply(self, dataset: Dataset, file_fields: Sequence[str]) -> Dataset:
        scope = scope_of(dataset.attributes, self.get("by"), file_fields)
        groups = rows_by_scope(dataset.attributes, scope)
        samples = np.empty((len(groups), *dataset.samples.shape[1:]), float_type(dataset.samples))
        for mean, rows in zip(samples, groups, strict=True):
            mean[...] = dataset.samples[rows].mean(axis=0, dtype=float)
        values = dataset.attributes.groupby(scope, dropna=False).nunique(dropna=False).max()
        if (values > 1).any():
            log.info('Averaging drops %s. To select on one, add it to "by".', listing(values.index[values > 1]))
        attributes = dataset.attributes.drop(columns=values.index[values > 1]).iloc[[rows[0] for rows in groups]]
        return replace(dataset, samples=samples, attributes=attributes)

    def phrase(self) -> str:
        return f"averaged by {in_words(self['by'])}"
