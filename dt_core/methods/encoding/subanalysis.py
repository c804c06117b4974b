"""Lays out one loop value of an encoding model: its splits, and each description at each sample."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dt_core.data.dataset import column
from dt_core.data.events import FIRST_ROW, RUN_ROW, STOP_ROW
from dt_core.data.parts import Part
from dt_core.data.selection import value_key
from dt_core.errors import InputError, listing, located, note
from dt_core.job.rules import named_groups
from dt_core.job.schema import Settings
from dt_core.machine import require_room
from dt_core.methods.encoding.recurrence import among_series, among_trials, keep_apart
from dt_core.methods.encoding.rivals import Rivals
from dt_core.planning.subanalysis import SubAnalysis, lay_out
from dt_core.planning.subsets import Subset
from dt_core.splits.evidence import codes_of_pairs, ranks_within
from dt_core.splits.schemes import Split
from dt_core.stats.scoring import GROUP, View
from dt_core.steps.preparing import scope_of
from dt_core.steps.unroll import SERIES
from dt_core.stimuli.description import UNTRAINED, Description, Stimuli
from dt_core.stimuli.sources import RATE, Describer, attributes_used

POSITION, _STRETCH = "_position", "stretch of time"
_FEWEST_TRAINED, _MOST_PARTS = 10, 5


@dataclass(frozen=True, eq=False)
class EncodingSubAnalysis(SubAnalysis):
    rivals: Rivals
    described: list[np.ndarray]  # for each band: samples before `select` × features
    columns_of_bands: list[tuple[str, ...]]
    lags: np.ndarray  # in samples
    seconds: float  # between samples; 0 if they are no time series
    lagged: np.ndarray  # lags × samples: the row that each takes its predictors from, or -1
    used: np.ndarray  # each sample's row in `described`
    repeats: np.ndarray | None  # per sample: equal for the same moment of the same stimulus
    stimuli: np.ndarray | None  # per sample, if they recur and are kept apart

    def shift_groups(self) -> np.ndarray:
        """Per split. Tests of the same stimuli share their luck, so the null shifts them alike."""
        if self.stimuli is None:
            return np.arange(len(self.splits[0]))
        return pd.factorize(pd.Series([np.unique(self.stimuli[split.test]).tobytes() for split in self.splits[0]]))[0]

    def arrays_read(self) -> list[np.ndarray | None]:
        return [*self.described, self.lagged, *super().arrays_read()]

    def delayed(self, values: np.ndarray, beyond: np.ndarray | float) -> np.ndarray:
        """Samples × (lag, feature). `beyond` stands for what would lie outside a run."""
        padded = np.vstack([values, np.broadcast_to(beyond, values.shape[1])], dtype=np.float32)
        return padded[self.lagged.T].reshape(self.lagged.shape[1], -1)

    def parts(self, split: Split) -> list[np.ndarray]:
        """The training rows, in whole stimuli or groups if there are several, or else in adjacent rows."""
        rows = np.sort(np.concatenate([split.train, split.validation]))
        units = self.design.groups if self.stimuli is None else self.stimuli
        groups = np.zeros(len(rows), int) if units is None else np.unique(units[rows], return_inverse=True)[1]
        if not groups.any():
            return np.array_split(rows, _MOST_PARTS)
        count = min(_MOST_PARTS, groups.max() + 1)
        return [rows[groups * count // (groups.max() + 1) == part] for part in range(count)]


@dataclass(frozen=True, eq=False)
class Surroundings:
    """What a loop value's samples were picked from."""

    attributes: pd.DataFrame  # before `select`
    events: pd.DataFrame
    describe: Describer


def lay_out_encoding(
    index: int, subset: Subset, settings: Settings, model: Settings, around: Surroundings
) -> EncodingSubAnalysis:
    part, table = subset.part, around.attributes
    if loop_over := settings.get("loop_over"):
        table = table[column(table, loop_over).map(value_key) == value_key(part.name)]
    table = table.dropna(axis=1, how="all")
    used, runs = table.index.get_indexer(part.attributes.index), _runs(part, table, settings)
    events = around.events[around.events[RUN_ROW].isin(table.index)] if len(around.events) else around.events
    with located("model.encoding"):
        seconds, lags = _lags(part, model, has_events=len(events) > 0)
        bands = [
            each
            for name, source in model["features"].items()
            for each in _at_samples(
                name,
                source,
                Stimuli(table, table.index.isin(part.attributes.index), runs if seconds else None),
                events,
                around.describe,
            )
        ]
    loop = _with_splits(index, subset, settings, runs[used] if seconds else None)
    stories = _stories(table, model["repeats"], runs if seconds else None) if "repeats" in model else None
    by_source = {each.source: values[used] for each, values in bands if not each.name.endswith(UNTRAINED)}
    of_stimuli = [values for name, values in by_source.items() if "attributes" not in model["features"][name]]
    loop, stimuli = keep_apart(
        loop,
        settings,
        among_series(of_stimuli, runs[used], None if stories is None else stories[used])
        if seconds
        else among_trials(of_stimuli),
    )
    is_forward = model["direction"] == "forward"
    lagged = (
        _lagged(table.index.to_numpy(), runs, lags)[:, used]
        if is_forward
        else _lagged(part.attributes.index.to_numpy(), runs[used], -lags)
    )
    widths = tuple(values.shape[1] * len(lags) for _, values in bands)
    rivals = Rivals(tuple(each.name for each, _ in bands), tuple(each.source for each, _ in bands), widths)
    _check(
        loop,
        [(each.name, values) for each, values in bands],
        sum(widths) if is_forward else len(lags) * part.layout.n_features,
    )
    shown = rivals.shown() if is_forward else rivals.names
    views = [View(part.name, GROUP, np.ones(len(used), bool), features=name) for name in shown]
    described, columns = [values for _, values in bands], [each.columns for each, _ in bands]
    repeats = None if stories is None else _repeats(stories, runs if seconds else None, model["repeats"])[used]
    return EncodingSubAnalysis(
        **vars(replace(loop, views=views)),
        rivals=rivals,
        described=described,
        columns_of_bands=columns,
        lags=lags,
        seconds=seconds,
        lagged=lagged,
        used=used,
        repeats=repeats,
        stimuli=stimuli,
    )


def _runs(part: Part, table: pd.DataFrame, settings: Settings) -> np.ndarray:
    """A number for each unbroken recording."""
    names = [name for name in (*named_groups(settings), SERIES) if name.casefold() in map(str.casefold, table)]
    keys = [column(table, name) for name in (*scope_of(table, None, ()), *names)]
    return table.groupby([part.files.locate(table.index)["file"], *keys], dropna=False, sort=False).ngroup().to_numpy()


def _lags(part: Part, model: Settings, *, has_events: bool) -> tuple[float, np.ndarray]:
    seconds = 1 / model["hz"] if "hz" in model else part.layout.axes.tr or 0.0
    delays = model.get("delays", {"from": 2, "to": 8} if has_events else [0])
    if not seconds:
        if delays != [0]:
            raise InputError(
                'delays need the time between samples, the same in all runs. Give "hz", or for epochs, add an unroll '
                "step."
            )
        return 0.0, np.zeros(1, int)
    asked = np.array([delays["from"], delays["to"]] if isinstance(delays, dict) else delays) / seconds
    if np.abs(asked).max() > len(part.attributes) / 2 or (isinstance(delays, dict) and asked[0] > asked[1]):
        raise InputError("delays are in seconds, in rising order, and must be far shorter than the recording.")
    if isinstance(delays, dict):
        return seconds, np.arange(round(asked[0]), round(asked[1]) + 1)
    lags = np.unique(np.rint(asked).astype(int))
    if not np.allclose(asked, np.rint(asked), atol=0.01):
        note(f"The delays are rounded to whole samples: {listing((f'{lag * seconds:.4g}' for lag in lags), 8)} s.")
    return seconds, lags


def _lagged(rows: np.ndarray, runs: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """`rows` are as loaded, so that a sample which was dropped leaves a gap."""
    places = pd.Index(rows).get_indexer(pd.Index((rows - lags[:, None]).ravel())).reshape(len(lags), -1)
    return np.where((places >= 0) & (runs[places] == runs), places, -1)


def _at_samples(
    name: str, source: Settings, samples: Stimuli, events: pd.DataFrame, describe: Describer
) -> list[tuple[Description, np.ndarray]]:
    """What describes events is summed over those that each volume has."""
    from scipy.sparse import csr_array

    known = {RATE, *map(str.casefold, events.columns)}
    names = [each.casefold() for each in attributes_used(source)]
    if not (len(events) and names and known.issuperset(names)):
        return [(each, each.values.astype(np.float32)) for each in describe(name, source, samples)]
    counts = (events[STOP_ROW] - events[FIRST_ROW]).clip(lower=0).to_numpy()
    owners = np.arange(len(events)).repeat(counts)
    rows = samples.table.index.get_indexer(
        pd.Index(events[FIRST_ROW].to_numpy()[owners] + np.arange(len(owners)) - (counts.cumsum() - counts)[owners])
    )
    spread = csr_array(
        (np.ones(len(rows), np.float32)[rows >= 0], (rows[rows >= 0], owners[rows >= 0])),
        (len(samples.table), len(events)),
    )
    stimuli = Stimuli(events, np.zeros(len(events), bool), events[RUN_ROW].to_numpy())
    return [(each, each.combined(spread).astype(np.float32)) for each in describe(name, source, stimuli)]


def _with_splits(index: int, subset: Subset, settings: Settings, runs: np.ndarray | None) -> SubAnalysis:
    """Neighbours in a time series are alike, so with no groups it is cut into stretches, whatever the job says."""
    part, plain = subset.part, {key: value for key, value in settings.items() if key != "permutations"} | {"nits": 1}
    is_settled = named_groups(settings) or (
        "group_by" not in settings and subset.roles.dividing(part.attributes, POSITION)
    )
    if runs is None or is_settled or subset.sides:
        return lay_out(index, subset, plain)
    count = settings.get("folds", 10)
    stretches = runs if len(np.unique(runs)) >= count else np.arange(len(runs)) * count // len(runs)
    subset = replace(subset, part=replace(part, attributes=part.attributes.assign(**{_STRETCH: stretches})))
    return replace(lay_out(index, subset, plain | {"group_by": _STRETCH}), part=part)


def _check(loop: SubAnalysis, bands: list[tuple[str, np.ndarray]], width: int) -> None:
    if flat := [name for name, values in bands if not np.ptp(values, axis=0).any()]:
        raise InputError(
            f"model.encoding.features: {listing(flat, 5)} is the same for every sample, so it can predict nothing."
        )
    if (fewest := min(len(split.train) for split in loop.splits[0])) < _FEWEST_TRAINED:
        raise InputError(f"a training set has {fewest} samples, but choosing penalties needs {_FEWEST_TRAINED}.")
    count = len(loop.design.labels)
    require_room(
        12 * count * width + 40 * min(count, width) ** 2,
        f"{width:,} predictors",
        'Use fewer delays or layers, or "components".',
    )


def _stories(table: pd.DataFrame, name: str, runs: np.ndarray | None) -> np.ndarray:
    """A run with one value has it throughout. Any other sample with none is a stimulus of its own."""
    with located("model.encoding.repeats"):
        values = column(table, name)
    if runs is not None:
        by_run = values.groupby(runs)
        values = values.fillna(by_run.transform("first").where(by_run.transform("nunique") == 1))
    codes = pd.factorize(values)[0]
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _repeats(stories: np.ndarray, runs: np.ndarray | None, name: str) -> np.ndarray:
    moments = np.zeros(len(stories), int) if runs is None else ranks_within(codes_of_pairs(runs, stories))
    cells = pd.factorize(stories * (moments.max() + 1) + moments)[0]
    if cells.max() + 1 == len(cells):
        raise InputError(f'model.encoding.repeats: no value of "{name}" is repeated.')
    return cells
