"""Keeps a stimulus that recurs on one side of each split, where a model could learn its response by heart."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dt_core.data.dataset import complete_column
from dt_core.errors import located
from dt_core.job.schema import Settings
from dt_core.planning.subanalysis import SubAnalysis
from dt_core.splits.evidence import ranks_within
from dt_core.splits.roles import Finding
from dt_core.splits.schemes import Split

_FEWEST_STIMULI, _FOLDS, _SAME = 10, 5, 0.95
_ROWS_COMPARED, _COLUMNS_COMPARED = 1000, 32
_EVIDENCE = "The same stimuli recur in several groups"
_KEPT_APART = Finding(_EVIDENCE, np.nan, "No stimulus was both trained and tested on.")
_LIMITED = Finding(
    _EVIDENCE,
    np.nan,
    'The score holds for these stimuli only. To test on new ones, give their attribute as "test_on_new".',
    is_warning=True,
)


@dataclass(frozen=True, eq=False)
class Recurrence:
    stimuli: np.ndarray  # per sample; in a time series, a fifth of a story
    is_series: bool
    can_be_memorised: bool

    def apart(self, split: Split) -> Iterator[Split]:
        """If little would be left to train on, the stimuli are tested a fifth at a time."""
        train, test = (self.stimuli[rows] for rows in (split.train, split.test))
        if (is_new := ~np.isin(train, test)).mean() >= 1 / 3:
            yield replace(split, train=split.train[is_new])
            return
        for fold in np.unique(test % _FOLDS):
            tested = split.test[test % _FOLDS == fold]
            # In one order, so that a shift pairs the same stimuli in every group.
            tested = tested if self.is_series else tested[np.argsort(self.stimuli[tested], kind="stable")]
            yield replace(split, train=split.train[train % _FOLDS != fold], test=tested)


def keep_apart(
    loop: SubAnalysis, settings: Settings, found: Recurrence | None
) -> tuple[SubAnalysis, np.ndarray | None]:
    """Also each sample's stimulus, if the splits were changed."""
    if "test_on_new" in settings:
        with located("analysis.test_on_new"):
            named = pd.factorize(complete_column(loop.part.attributes, settings["test_on_new"]))[0]
        found = Recurrence(named, is_series=False, can_be_memorised=True)
    splits = loop.splits[0]
    if not found or not any(np.isin(found.stimuli[split.test], found.stimuli[split.train]).any() for split in splits):
        return loop, None
    if "test_on_new" not in settings and ("test_on_same" in settings or not found.can_be_memorised):
        return replace(loop, roles=loop.roles.noting(_LIMITED)), None
    apart = [each for split in splits for each in found.apart(split)]
    return replace(loop, splits=[apart], roles=loop.roles.noting(_KEPT_APART)), found.stimuli


def among_trials(bands: list[np.ndarray]) -> Recurrence | None:
    """Samples with equal descriptions are of one stimulus."""
    if not (bands := list(filter(_is_rich, bands))):
        return None
    stimuli = _distinct(np.hstack(list(map(_glimpse, bands))))
    if (count := stimuli.max() + 1) > 0.9 * len(stimuli):
        return None
    return Recurrence(stimuli, is_series=False, can_be_memorised=2 * max(band.shape[1] for band in bands) >= count)


def among_series(bands: list[np.ndarray], runs: np.ndarray, stories: np.ndarray | None) -> Recurrence | None:
    """Unless `stories` says, runs are of one story if a description takes the same course in them."""
    from scipy.sparse.csgraph import connected_components

    if not (bands := list(filter(_is_rich, bands))):
        return None
    runs = pd.factorize(runs)[0]
    if stories is None:
        same = np.any([_same_course(_glimpse(band), runs) for band in bands], axis=0)
        stories = connected_components(same)[1][runs]
    showings = pd.factorize(runs * (stories.max() + 1) + stories)[0]
    if showings.max() == len(np.unique(stories)) - 1:
        return None
    moments = ranks_within(showings)
    lengths = pd.Series(moments).groupby(stories).transform("max").to_numpy() + 1
    return Recurrence(stories * _FOLDS + moments * _FOLDS // lengths, is_series=True, can_be_memorised=True)


def _same_course(values: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Runs × runs."""
    moments = ranks_within(runs)
    courses = np.zeros((runs.max() + 1, min(_ROWS_COMPARED, moments.max() + 1), values.shape[1]), np.float32)
    for course, rows in zip(courses, pd.Series(runs).groupby(runs).indices.values(), strict=True):
        if _is_rich(own := values[rows[:_ROWS_COMPARED]]):
            course[: len(own)] = own - own.mean(axis=0)
    # A run that was stopped early is compared as far as it goes.
    lengths = np.minimum(np.bincount(runs), courses.shape[1])
    sizes = np.square(courses).sum(axis=2).cumsum(axis=1)[:, lengths - 1]
    flat = courses.reshape(len(courses), -1)
    return flat @ flat.T > _SAME * np.sqrt(sizes * sizes.T)


def _is_rich(values: np.ndarray) -> bool:
    """A few levels, or an indicator for each, are conditions, and those are meant to recur."""
    return np.count_nonzero(values, axis=1).max() > 1 - (values.shape[1] == 1) and (
        _distinct(_glimpse(values)).max() + 1 >= _FEWEST_STIMULI
    )


def _glimpse(values: np.ndarray) -> np.ndarray:
    """A few random mixtures of a wide description's columns, on one scale."""
    if values.shape[1] > _COLUMNS_COMPARED:
        values = values @ np.random.default_rng(0).standard_normal((values.shape[1], _COLUMNS_COMPARED))
    return ((values - values.mean(axis=0)) / values.std(axis=0).clip(1e-30)).astype(np.float32)


def _distinct(values: np.ndarray) -> np.ndarray:
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(values.round(4) + 0.0), index=False))[0]
