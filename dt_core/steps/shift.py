"""Allows for the haemodynamic lag, by giving each volume the attributes of an earlier one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dt_core.data.dataset import Dataset
from dt_core.errors import InputError, log
from dt_core.steps.preparing import WITHIN, PrepareStep, rows_by_scope, scope_of


class Shift(PrepareStep):
    name, required, does_arithmetic, is_for_attributes = "shift", ("seconds",), False, True
    keys = {
        "seconds": {"description": "The haemodynamic lag, rounded to whole volumes.", "type": "number", "minimum": 0},
        "tr": {
            "description": "Seconds between volumes, if the loader does not know.",
            "type": "number",
            "exclusiveMinimum": 0,
        },
        "within": WITHIN,
    }

    def apply(self, dataset: Dataset, file_fields: Sequence[str]) -> Dataset:
        scope = scope_of(dataset.attributes, self.get("within"), file_fields)
        tr = self.get("tr", dataset.axes.tr)
        if tr is None:
            raise InputError('shift needs the seconds between volumes. Give "tr" in this step.')
        lag = int(self["seconds"] / tr + 0.5)
        if abs(lag * tr - self["seconds"]) > 1e-3:
            log.info("A shift of %g s is rounded to %d volumes, or %g s.", self["seconds"], lag, lag * tr)
        runs = rows_by_scope(dataset.attributes, scope)
        if min(map(len, runs)) <= lag:
            raise InputError(f"a shift of {lag} volumes leaves nothing of a run of {min(map(len, runs))}.")
        later = np.concatenate([rows[lag:] for rows in runs])
        earlier = np.concatenate([rows[: len(rows) - lag] for rows in runs])
        attributes = dataset.attributes.iloc[earlier].set_axis(dataset.attributes.index[later])
        return replace(dataset, samples=dataset.samples[later], attributes=attributes)

    def phrase(self) -> str:
        return f"shifted by {self['seconds']} s for the haemodynamic lag"
