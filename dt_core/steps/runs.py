"""What the steps share that make an fMRI run's volumes into a sample for each event or condition."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dt_core.data.combining import combine
from dt_core.data.dataset import Dataset, RunTables, attribute_table
from dt_core.data.selection import selected
from dt_core.errors import InputError, counted, located, note
from dt_core.names import RUN_TR
from dt_core.steps.preparing import PrepareStep

EVENTS = {
    "description": "The rows of the events file that become samples, written like `select`. Left out: all.",
    "type": "object",
}


class RunStep(PrepareStep):
    reduces_runs = True

    @abstractmethod
    def reduce(self, volumes: np.ndarray, run: RunTables, wanted: np.ndarray) -> Reduced:
        """`wanted` masks the run's events, which are in order of onset."""

    def apply(self, dataset: Dataset, file_fields: Sequence[str]) -> Dataset:
        if not dataset.runs:
            raise InputError(f'{self.name} needs fMRI runs: give "events" to the nifti or surface loader.')
        stops = np.cumsum([len(run.times) for run in dataset.runs])
        if stops[-1] != len(dataset.samples):
            raise InputError(f"{self.name} needs every volume. Remove the shift or average step before it.")
        reduced = []
        for run, stop in zip(dataset.runs, stops, strict=True):
            start, events = stop - len(run.times), run.events.sort_values("onset", kind="stable", ignore_index=True)
            with located(run.name):
                wanted = np.asarray(selected(events, self.get("events", {}), strict=False))
                if not wanted.any():
                    raise InputError('"events" keeps none of its rows.')
                if "trial" not in map(str.casefold, events):
                    events["trial"] = np.where(wanted, np.cumsum(wanted) - 1, -1)
                samples, table, times = self.reduce(dataset.samples[start:stop], replace(run, events=events), wanted)
            of_volumes = dataset.attributes.iloc[start:stop].drop(columns=[*run.events, RUN_TR], errors="ignore")
            of_run = of_volumes.loc[:, of_volumes.nunique(dropna=False) == 1].iloc[0].dropna()
            axes = replace(dataset.axes, tr=None)
            if times is not None:
                axes = replace(axes, names=(*(axes.names or ("voxel",)), "time"), times=times)
            reduced.append(Dataset(samples, attribute_table(table.assign(**of_run), samples.shape), axes))
        return combine(reduced, [run.name for run in dataset.runs])


type Reduced = tuple[np.ndarray, pd.DataFrame, np.ndarray | None]  # samples, attributes, and any time axis


def scanned(run: RunTables, wanted: np.ndarray, is_scanned: np.ndarray) -> np.ndarray:
    """The wanted events whose response is in the data. The others are counted."""
    if not (wanted & is_scanned).any():
        raise InputError("no event's response was scanned. Onsets must be in seconds; check the censoring too.")
    if n_lost := np.count_nonzero(wanted & ~is_scanned):
        note(f"{run.name}: left out {counted(n_lost, 'event')} whose response is outside the run, or censored.")
    return wanted & is_scanned


def step_of(run: RunTables) -> float:
    """The seconds between volumes."""
    return float(np.diff(run.times).min().round(6))
