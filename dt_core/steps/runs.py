"""What the steps share that make an fMRI run's volumes into a few samples."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dt_core.data.combining import combine
from dt_core.data.dataset import Axes, Dataset, RunTables, attribute_table
from dt_core.data.selection import selected
from dt_core.errors import InputError, UnusableRunError, counted, located, note
from dt_core.names import RUN_TR
from dt_core.steps.preparing import PrepareStep

_LEAST_KEPT = 0.5  # of a run's volumes
EVENTS = {
    "description": "The rows of the events file that become samples, written like `select`. Left out: all.",
    "type": "object",
}


class RunStep(PrepareStep):
    reduces_runs = True

    @abstractmethod
    def reduce(self, volumes: np.ndarray, axes: Axes, run: RunTables) -> Dataset:
        """One run's samples. What is the same for all its volumes is added to their attributes afterwards."""

    def runs_of(self, dataset: Dataset) -> Sequence[RunTables]:
        if not dataset.runs or dataset.runs[0].events.empty:
            raise UnusableRunError(f'{self.name} needs an fMRI run with its "events" file, and there is none.')
        return dataset.runs

    def apply(self, dataset: Dataset, file_fields: Sequence[str]) -> Dataset:
        runs, reduced = self.runs_of(dataset), []
        stops = np.cumsum([len(run.times) for run in runs])
        if stops[-1] != len(dataset.samples):
            raise InputError(f"{self.name} needs every volume. Remove the shift or average step before it.")
        for run, stop in zip(runs, stops, strict=True):
            rows = slice(stop - len(run.times), stop)
            with located(run.name):
                if run.is_kept.mean() < _LEAST_KEPT:
                    raise UnusableRunError(f"{(~run.is_kept).sum()} of its {len(run.times)} volumes are censored.")
                if not run.is_kept.all():
                    note(f"{run.name}: censored {(~run.is_kept).sum()} of {len(run.times)} volumes.")
                own = self.reduce(dataset.samples[rows], replace(dataset.axes, tr=None), run)
            of_volumes = dataset.attributes.iloc[rows].drop(columns=[*run.events, RUN_TR], errors="ignore")
            of_run = of_volumes.loc[:, of_volumes.nunique(dropna=False) == 1].iloc[0]
            reduced.append(replace(own, attributes=attribute_table(own.attributes.assign(**of_run), own.samples.shape)))
        return replace(combine(reduced, [run.name for run in runs]), design=reduced[0].design)

    def with_trials(self, run: RunTables) -> tuple[RunTables, np.ndarray]:
        """The run with its events in order of onset, and a mask of those that become samples."""
        events = run.events.sort_values("onset", kind="stable", ignore_index=True)
        wanted = np.asarray(selected(events, self.get("events", {}), strict=False))
        if not wanted.any():
            raise InputError('"events" keeps none of its rows.')
        if "trial" not in map(str.casefold, events):
            events["trial"] = np.where(wanted, np.cumsum(wanted) - 1, -1)
        return replace(run, events=events), wanted


def over_time(samples: np.ndarray, attributes: pd.DataFrame, axes: Axes, times: np.ndarray) -> Dataset:
    """From samples × times × voxels."""
    return Dataset(samples.mT, attributes, replace(axes, names=(*(axes.names or ("voxel",)), "time"), times=times))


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
