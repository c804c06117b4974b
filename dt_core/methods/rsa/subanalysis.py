"""Lays out one loop value of an RSA: its conditions and runs, and each candidate's RDM of them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dt_core.data.connectivity import BETWEEN
from dt_core.data.dataset import complete_column
from dt_core.data.parts import Part
from dt_core.data.paths import find_inputs
from dt_core.data.selection import ordered_values, value_key
from dt_core.errors import DesignError, InputError, listing, located
from dt_core.job.rules import named_groups
from dt_core.job.schema import Settings
from dt_core.machine import require_room
from dt_core.methods.rsa.distances import correlation_distances, euclidean_distances, pairs_of
from dt_core.names import natural_key
from dt_core.planning.subanalysis import SubAnalysis
from dt_core.planning.subsets import Subset
from dt_core.spaces.base import space_of
from dt_core.splits.design import Design, make_design
from dt_core.splits.schemes import Scheme
from dt_core.splits.targets import Classes
from dt_core.stats.scoring import GROUP, View
from dt_core.stimuli.description import Description, Stimuli
from dt_core.stimuli.rdm_files import read_rdm
from dt_core.stimuli.sources import Describer

MAX_CONDITIONS, _FEWEST_CONDITIONS, _FEWEST_FOR_NOISE = 2000, 3, 8


@dataclass(frozen=True, eq=False)
class RsaSubAnalysis(SubAnalysis):
    conditions: list[str]
    candidates: dict[str, np.ndarray]  # RDMs, by name
    ready_pairs: np.ndarray | None  # for ready RDMs: the feature of each pair

    def arrays_read(self) -> list[np.ndarray | None]:
        return [np.array(list(self.candidates.values()), np.float32), *super().arrays_read()]


def noise_freedom(design: Design, *, crossed: bool) -> int:
    """The fewest degrees of freedom that an estimate of the noise would have."""
    every = np.ones(len(design.labels), bool)
    sides = [np.asarray(design.groups) != run for run in range(len(design.group_names))] if crossed else [every]
    return min(int(side.sum()) - len(np.unique(design.labels[side])) for side in sides)


def can_whiten(loop: RsaSubAnalysis, distance: str) -> bool:
    return noise_freedom(loop.design, crossed=distance == "crossnobis") >= _FEWEST_FOR_NOISE


def lay_out_rsa(index: int, subset: Subset, settings: Settings, model: Settings, describe: Describer) -> RsaSubAnalysis:
    part, name = subset.part, model["conditions"]
    if "distance" in model:
        design, ready_pairs = _design(subset, settings, model), None
        conditions, table, labels = list(map(value_key, design.target.classes)), part.attributes, design.labels
    else:
        conditions, ready_pairs = _ready(part)
        table, labels = pd.DataFrame({name: conditions}), np.arange(len(conditions))
        design = Design(np.zeros(len(part.attributes), int), Classes(name, tuple(conditions)))
    if not _FEWEST_CONDITIONS <= len(conditions) <= MAX_CONDITIONS:
        raise InputError(
            f'RSA needs from {_FEWEST_CONDITIONS} to {MAX_CONDITIONS:,} conditions, but "{name}" has {len(conditions)}.'
        )
    candidates = {}
    for key, source in model["features"].items():
        if "rdm" in source:
            with located(f"features.{key}"):
                candidates[key] = _from_files(source, conditions)
            continue
        if ready_pairs is not None and "path" in source and "on" not in source:
            raise InputError(f'features.{key}: conditions are matched by name, so it needs "on".')
        for description in describe(key, source, Stimuli(table, np.ones(len(table), bool))):
            candidates[description.name] = _rdm_of(description, source, labels)
    if not settings["metric"].endswith("cosine") and (
        flat := [key for key, rdm in candidates.items() if not np.ptp(rdm)]
    ):
        raise InputError(
            f"features: by {listing(flat, 5)}, all conditions are equally far apart, so it predicts no order."
        )
    places = None
    if space := space_of(settings):
        with located("analysis.map"):
            places = space.places(part.layout, subset.atlases)
    require_room(32 * len(conditions) ** 2 * len(candidates), "comparing these RDMs", "Use fewer layers.")
    views = [View(part.name, GROUP, np.ones(len(part.attributes), bool), features=key) for key in candidates]
    return RsaSubAnalysis(
        index,
        part,
        subset.roles,
        "",
        design,
        Scheme("fixed"),
        settings["seed"],
        [[]],
        views,
        None,
        places,
        conditions,
        candidates,
        ready_pairs,
    )


def _design(subset: Subset, settings: Settings, model: Settings) -> Design:
    attributes, group_by = subset.part.attributes, named_groups(settings)
    with located("model.rsa.conditions"):
        values = complete_column(attributes, model["conditions"])
    with located("analysis.group_by"):
        design = make_design(attributes, Classes(str(values.name), tuple(ordered_values(values))), group_by)
    dividing = subset.roles.dividing(attributes, str(values.name))
    if people := [name for name in dividing if name in subset.roles.subjects and name not in group_by]:
        raise DesignError(f'analysis: patterns do not line up between people. Add "loop_over": "{people[0]}".')
    if dividing and "group_by" not in settings:
        raise DesignError(
            f"analysis.group_by: is needed, because the data has {listing(dividing)}, and conditions that were "
            "recorded "
            f'together look alike. Add "group_by": "{dividing[0]}" for a cross-validated distance, or "group_by": null.'
        )
    if model["distance"] == "crossnobis":
        has = np.zeros((len(design.group_names), design.target.n_outputs))
        has[design.groups, design.labels] = 1
        has *= has.sum(axis=0) > 1
        if len(apart := np.argwhere(has.T @ has == 0)):
            names = listing(dict.fromkeys(design.target.classes[number] for number in apart[0]))
            raise InputError(
                f"crossnobis needs each condition in two values of {design.grouped_by}, and each pair together in one, "
                f'but that fails for {names}. Leave those out, or use "distance": "correlation".'
            )
    if model.get("whiten", "none") != "none" and noise_freedom(design, crossed=model["distance"] == "crossnobis") < 3:
        raise InputError('there are too few repeats of the conditions to estimate the noise. Use "whiten": "none".')
    return design


def _ready(part: Part) -> tuple[list[str], np.ndarray]:
    pairs = [name.split(BETWEEN) for name in part.layout.axes.features or ()]
    conditions = sorted({name for pair in pairs for name in pair}, key=natural_key)
    places = {frozenset(pair): place for place, pair in enumerate(pairs)}
    wanted = zip(*pairs_of(len(conditions)), strict=True)
    return conditions, np.array([places[frozenset((conditions[one], conditions[other]))] for one, other in wanted])


def _from_files(source: Settings, conditions: list[str]) -> np.ndarray:
    """Several, as of each subject, are averaged."""
    rdms = []
    for match in find_inputs(source["rdm"], Path()).matches:
        with located(match.path.name):
            table = read_rdm(match.path, source.get("conditions"))
            if missing := [name for name in conditions if name not in table]:
                raise InputError(f"it lacks the conditions {listing(missing, 5)}. It has {listing(table.columns, 5)}.")
        rdms.append(table.loc[conditions, conditions].to_numpy()[pairs_of(len(conditions))])
    return np.mean(rdms, axis=0)


def _rdm_of(description: Description, source: Settings, labels: np.ndarray) -> np.ndarray:
    from scipy.sparse import csr_array

    sizes = np.bincount(labels)
    patterns = (
        description.combined(csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))) / sizes[:, None]
    )
    if "attributes" in source and "period" not in source and len(columns := description.columns) > 1:
        is_number = np.array([not name.endswith("]") for name in columns])  # each in its own unit
        patterns = patterns / np.where(is_number & (np.ptp(patterns, axis=0) > 0), patterns.std(axis=0), 1)
    by_correlation = source.get("distance", "euclidean" if description.columns else "correlation") == "correlation"
    rdm = (correlation_distances if by_correlation else euclidean_distances)(patterns)
    return (rdm / max(np.abs(rdm).max(), 1e-300)).round(12)  # so that equal distances are tied
