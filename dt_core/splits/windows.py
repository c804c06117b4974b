"""What is known without looking at the values: windows of one recording, and samples that are decided together."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd

from dt_core.data.dataset import complete_column
from dt_core.data.parts import Part
from dt_core.errors import DesignError, InputError, counted
from dt_core.names import WINDOW_END, WINDOW_START
from dt_core.splits.evidence import codes_of_pairs, is_constant_within
from dt_core.splits.labelled import Labelled
from dt_core.splits.order import stretches_of
from dt_core.splits.roles import Finding, Order, Roles, Units

_EVIDENCE = "The samples are windows of a continuous recording"


def are_windows(part: Part) -> bool:
    return {WINDOW_START, WINDOW_END} <= set(part.attributes)


def keep_windows_apart(samples: Labelled, roles: Roles, groups: Units | None, *, only_warn: bool) -> Roles:
    """Neighbours are alike in ways that a test of their values can miss, and may even share time points."""
    part = samples.part
    recordings, reach = _recordings(part), _overlapping(part)
    rows = np.arange(len(reach))
    if groups is not None:
        changes = np.cumsum(np.r_[0, np.diff(groups.codes) != 0])
        if (changes != changes[rows + reach]).any():
            raise DesignError(
                f"analysis.group_by: windows that overlap have different values of {groups.name}, so a model would be "
                'tested on what it was trained on. Group by recording or by "span", or leave "group_by" out.'
            )
        return roles
    if only_warn:
        advice = 'Splits part neighbours at random, so the score is inflated. Remove "group_by": null.'
        return roles.noting(Finding(_EVIDENCE, np.nan, advice, is_warning=True))
    if recordings.max() and is_constant_within(samples.labels, recordings):
        fields = [name for name in part.attributes if f"{name}=" in part.files.names[0]] or ["source_file"]
        whole = Units(tuple(fields), recordings)
        return replace(roles, whole=whole, order=None).noting(
            Finding(_EVIDENCE, np.nan, f"Splits keep each {whole.name} whole.")
        )
    if roles.order and roles.order.gap >= reach.max():
        return roles
    stretches, gap = stretches_of(samples, rows), max(1, int(reach.max()))
    for label, name in enumerate(samples.target.classes):
        if len(np.unique(stretches[samples.labels == label])) == 1:
            raise InputError(
                f'analysis: all windows of "{name}" are in one stretch of the recording, so slow drift cannot be told '
                'from an effect. Add other recordings, or accept that with "test_on_same": "time".'
            )
    finding = Finding(
        _EVIDENCE, np.nan, f"Each test set is contiguous, with a gap of {counted(gap, 'window')} on either side."
    )
    kept = tuple(each for each in roles.findings if each.is_warning)
    return replace(roles, order=Order(rows, stretches, gap), balanced=None, findings=(*kept, finding))


def _recordings(part: Part) -> np.ndarray:
    """Per sample. Rows are in order of file, and then of time."""
    files = np.searchsorted(part.files.first_rows, part.attributes.index, "right")
    starts = part.attributes[WINDOW_START].to_numpy(float)
    return np.cumsum(np.r_[False, (np.diff(files) != 0) | (np.diff(starts) < 0)])


def _overlapping(part: Part) -> np.ndarray:
    """How many of the next rows each window shares time points with."""
    starts, ends = (part.attributes[name].to_numpy(float) for name in (WINDOW_START, WINDOW_END))
    offsets = _recordings(part) * (ends.max() + 1)
    return (np.searchsorted(starts + offsets, ends + offsets - 1e-6) - np.arange(len(starts)) - 1).clip(0)


def decided_units(samples: Labelled, names: list[str], groups: Units | None) -> Units:
    """Span 1 of one recording is not span 1 of another, but a patient is the same in every run."""
    columns = [complete_column(samples.part.attributes, name) for name in names]
    codes = pd.MultiIndex.from_arrays(columns).factorize()[0]
    units, target = Units(tuple(str(values.name) for values in columns), codes), samples.target.name
    if target.casefold() in map(str.casefold, units.attributes):
        raise InputError(f"pooling by {target} would use the test samples' labels.")
    if not is_constant_within(samples.labels, codes):
        files = np.searchsorted(samples.part.files.first_rows, samples.part.attributes.index, "right")
        units = replace(units, codes=codes_of_pairs(codes_of_pairs(files, groups.codes) if groups else files, codes))
    if not is_constant_within(samples.labels, units.codes):
        raise InputError(f"some {units.name} has several values of {target}, so it cannot get one prediction.")
    if groups and not is_constant_within(groups.codes, units.codes):
        raise DesignError(
            f'"group_by" would divide some {units.name} between training and test. Use "group_by": {json.dumps(names)}.'
        )
    return units
