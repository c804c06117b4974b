"""Cuts the data by loop value and contrast, without what is held out or neither trained nor tested on."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.dataset import column, complete_column
from dt_core.data.parts import Part
from dt_core.data.paths import Found
from dt_core.data.selection import selected, value_key
from dt_core.data.templates import FSAVERAGE5, MNI, NO_ANATOMY
from dt_core.errors import InputError, located, log, unknown
from dt_core.job.rules import named_groups
from dt_core.job.schema import Settings
from dt_core.spaces.places import Files
from dt_core.splits.holdout import held_out
from dt_core.splits.roles import Roles
from dt_core.splits.targets import Target

MAX_CONTRASTS = 10_000


@dataclass(frozen=True, eq=False)
class Subset:
    """The samples of one loop value and contrast."""

    part: Part
    roles: Roles
    contrast: str
    target: Target
    sides: tuple[np.ndarray, np.ndarray] | None  # masks of train_on and test_on
    held: np.ndarray | None  # a mask of the holdout, when that is to be tested on
    atlases: Files
    holdout_rows: pd.Index  # of the whole loop value, as loaded: those that nothing may be fitted on


def loop_name(part: Part, settings: Settings) -> str:
    """For messages."""
    return f"{settings['loop_over']} {part.name}" if "loop_over" in settings else ""


def cut_subsets(
    parts: dict[Part, Roles], target: Target, settings: Settings, unselected: pd.DataFrame, atlases: Found | None = None
) -> tuple[list[Subset], Target]:
    """The subsets, and the target with all their classes. `unselected` has the attributes before `select`."""
    attributes = pd.concat([part.attributes for part in parts])
    masks = pd.DataFrame({"used": True, "held": False}, attributes.index)
    if settings["xval_type"] == "cross_decode":
        for side in ("train_on", "test_on"):
            with located(f"analysis.{side}"):
                masks[side] = selected(attributes, settings[side])
        masks["used"] = masks["train_on"] | masks["test_on"]
    if "holdout" in settings:
        with located("analysis.holdout"):
            sample_ids = pd.concat([part.sample_ids for part in parts])
            masks["held"] = held_out(attributes, sample_ids, unselected, settings["holdout"])
            _refuse_divided_groups(parts, masks["held"], named_groups(settings))
        if not settings["confirm"]:
            log.info("%d of %d samples are held out until --confirm.", masks["held"].sum(), len(masks))
            masks["used"] &= ~masks["held"]
    with located(f"analysis.{target.key}"):
        target = target.found_in(complete_column(attributes[masks["used"]], target.name))
    with located("analysis.contrasts"):
        contrasts = _contrasts(settings.get("contrasts"), target.classes)
    targets = {contrast: replace(target, classes=classes) for contrast, classes in contrasts.items()}
    subsets = [
        subset
        for part, roles in parts.items()
        for subset in _subsets_of(part, roles, masks.loc[part.attributes.index], targets, settings, atlases)
    ]
    used = {name for classes in contrasts.values() for name in classes}
    return subsets, replace(target, classes=tuple(name for name in target.classes if name in used))


def _subsets_of(
    part: Part, roles: Roles, masks: pd.DataFrame, targets: dict[str, Target], settings: Settings, atlases: Found | None
) -> Iterator[Subset]:
    confirming = settings.get("confirm", False)
    if not masks["used"].any() or (confirming and not masks["held"].any()):
        return
    for contrast, target in targets.items():
        keep = masks["used"].to_numpy()
        if contrast:
            keep = keep & column(part.attributes, target.name).isin(target.classes).to_numpy()
        own = masks[keep]
        sides = (own["train_on"].to_numpy(), own["test_on"].to_numpy()) if "train_on" in own else None
        # A loop value that is held out whole has nothing else to train on, and gets the usual splits.
        held = own["held"].to_numpy() if confirming and not own["held"].all() else None
        files, unseen = files_for(part, atlases) if atlases else {}, masks.index[masks["held"] & ~masks["held"].all()]
        yield Subset(part.take(keep), roles, contrast, target, sides, held, files, unseen)


def _contrasts(spec: Any, classes: tuple[Any, ...]) -> dict[str, tuple[Any, ...]]:
    if spec is None:
        return {"": classes}
    if spec == "pairwise":
        if len(classes) * (len(classes) - 1) > 2 * MAX_CONTRASTS:
            raise InputError(f"{len(classes)} classes make more than {MAX_CONTRASTS:,} pairs.")
        return {f"{first}_vs_{second}": (first, second) for first, second in combinations(classes, 2)}
    by_key, contrasts = {value_key(name): name for name in classes}, {}
    for contrast, names in spec.items():
        keys = {value_key(name) for name in names}
        with located(contrast):
            if strangers := sorted(keys - by_key.keys()):
                raise unknown("class", strangers[0], classes)
            if len(keys) < 2:
                raise InputError("a contrast needs two or more different classes.")
        contrasts[contrast] = tuple(name for key, name in by_key.items() if key in keys)
    return contrasts


def _refuse_divided_groups(parts: dict[Part, Roles], held: pd.Series, group_by: list[str]) -> None:
    for part, roles in parts.items() if group_by else ():
        names = [*group_by, *roles.visits]
        groups = [column(part.attributes, name) for name in names]
        if np.any(held.loc[part.attributes.index].groupby(groups).nunique() > 1):
            raise InputError(
                f"it takes only part of a {group_by[0]}, so it is not independent of the rest. "
                f'Hold out whole ones, as in {{"percent": 20, "by": "{group_by[0]}"}}.'
            )


def find_atlases(settings: Settings, find: Callable[[str], Found]) -> Found | None:
    """The files of a step's or a map's regions, or of its meshes. Also makes their paths absolute."""
    for holder in (*settings.get("steps", ()), settings.get("map", {})):
        for key in holder.keys() & {"names", "anatomy"}:
            if isinstance(holder[key], str) and holder[key] not in (MNI, NO_ANATOMY):
                with located(f"analysis, {key}"):
                    holder[key] = find(holder[key]).whole
        for key in holder.keys() & {"atlas", "masks", "surface"}:
            if holder[key] == FSAVERAGE5:
                return None
            with located(f"analysis, {key}"):
                found = find(holder[key])
            holder[key] = found.whole
            return found
    return None


def files_for(part: Part, atlases: Found) -> Files:
    """By the `{region}` in their path. Its other fields pick those of this loop value."""
    with located("analysis"):
        names = [name for name in atlases.matches[0].fields if name != "region"]
        own = {name: set(map(value_key, column(part.attributes, name).unique())) for name in names}
        matches = [match for match in atlases.matches if all(own[name] == {match.fields[name]} for name in names)]
        paths = defaultdict(list)
        for match in matches:
            paths[match.fields.get("region", "")].append(match.path)
        if not paths or max(map(len, paths.values())) > (2 if "*" in atlases.whole else 1):  # two are hemispheres
            raise InputError(
                f"{atlases.whole} must name one file for loop value {part.name}, but names {len(matches)}."
            )
    return dict(paths)
