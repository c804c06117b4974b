"""Lays out one subset: its design, splits, summary rows, permutations and places. Refuses what cannot work."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from dt_core.data.combining import axes_difference
from dt_core.data.dataset import complete_column
from dt_core.data.parts import Part
from dt_core.data.selection import ordered_values
from dt_core.errors import InputError, located
from dt_core.job.rules import RANDOM_SPLIT_SCHEMES
from dt_core.job.schema import Settings
from dt_core.names import as_list
from dt_core.planning.subsets import Subset, loop_name
from dt_core.seeds import generator
from dt_core.spaces.base import space_of
from dt_core.spaces.places import Places
from dt_core.splits.design import Design, make_design
from dt_core.splits.feasibility import check_design, check_split
from dt_core.splits.leaks import check_independence, separating_grouping
from dt_core.splits.permutations import Permuter, make_permuter
from dt_core.splits.roles import Roles
from dt_core.splits.schemes import DIRECTIONS, Scheme, Split, draw_splits
from dt_core.stats.scoring import GROUP, MEAN_OF_DIRECTIONS, View

_MOST_NOTES, _MOST_FAULTS_SHOWN = 6, 5


@dataclass(frozen=True, eq=False)
class SubAnalysis:
    """One value of `loop_over`, and one of the `contrasts`. Tables and variables call it a `loop`."""

    index: int
    part: Part
    roles: Roles
    contrast: str
    design: Design
    scheme: Scheme
    seed: int
    splits: list[list[Split]]  # by iteration, then fold
    views: list[View]
    permuter: Permuter | None
    places: Places | None

    @property
    def digest(self) -> str:
        """Of all that was read from files for it."""
        hashes = (hashlib.sha256(array.tobytes()).hexdigest()[:16] for array in self.arrays_read() if array is not None)
        return self.part.digest + "".join(hashes)

    @property
    def fits(self) -> list[tuple[int, int]]:
        """The iteration and fold of each."""
        return [(iteration, fold) for iteration, folds in enumerate(self.splits) for fold in range(len(folds))]

    def arrays_read(self) -> list[np.ndarray | None]:
        """Beside its samples."""
        if self.places is None:
            return []
        read = [self.part.layout.axes.affine, self.places.positions, np.array(self.places.labels.to_csv())]
        return [*read, self.places.members(0, len(self.places))] if "region" in self.places.labels else read

    def random(self, *purpose: object) -> np.random.Generator:
        return generator(self.seed, self.part.name, self.contrast, *purpose)

    def without_data(self) -> Self:
        return replace(self, part=replace(self.part, matrix=_released, cut_from=None))

    def columns(self, name: str | None = None, direction: str = "") -> dict[str, str]:
        """How a table's rows say what they belong to."""
        tags = {"contrast": self.contrast, "direction": direction}
        return {"loop": name or self.part.name} | {key: value for key, value in tags.items() if value}

    def split_sizes(self) -> pd.DataFrame:
        """For each class, the fewest to the most samples on each side of a split."""
        design = self.design
        splits = [split for folds in self.splits for split in folds]
        table = pd.DataFrame(self.columns() | {"class": [str(name) for name in design.target.classes or ["all"]]})
        for side in ("train", "validation", "test"):
            counts = np.array(
                [np.bincount(design.strata[getattr(split, side)], minlength=len(table)) for split in splits]
            )
            ranges = zip(counts.min(axis=0), counts.max(axis=0), strict=True)
            table[side] = [str(least) if least == most else f"{least} to {most}" for least, most in ranges]
        return table


def plan_each[Sub: SubAnalysis](
    subsets: Sequence[Subset], settings: Settings, plan_one: Callable[[int, Subset], Sub]
) -> list[Sub]:
    """Names every loop value that cannot be analysed, not only the first."""
    loops, faults = [], []
    for index, subset in enumerate(subsets):
        try:
            with located(loop_name(subset.part, settings)), located(subset.contrast):
                loops.append(plan_one(index, subset))
        except InputError as error:
            faults.append(str(error))
    if len(faults) > _MOST_FAULTS_SHOWN:
        faults[_MOST_FAULTS_SHOWN:] = [f"...and {len(faults) - _MOST_FAULTS_SHOWN} more."]
    if faults:
        raise InputError("\n".join(faults))
    _check_group_map(loops, settings)
    return loops


def lay_out(index: int, subset: Subset, settings: Settings, *, needs_validation: bool = False) -> SubAnalysis:
    part, scheme = subset.part, _scheme(settings, subset, needs_validation=needs_validation)
    design = _design(subset, scheme, settings)
    check_design(scheme, design)
    views, seed = _views(part, design, settings), (settings["seed"], part.name, subset.contrast)
    splits = [draw_splits(scheme, design, generator(*seed, "splits", number)) for number in range(settings["nits"])]
    for split in (split for folds in splits for split in folds):
        check_split(split, design)
    permuter = places = None
    if "permutations" in settings:
        with located("analysis.permutations"):
            permuter = make_permuter(design, part.attributes, subset.roles, settings["permutations"], seed)
    if space := space_of(settings):
        with located("analysis.map"):
            places = space.places(part.layout, subset.atlases)
    return SubAnalysis(
        index, part, subset.roles, subset.contrast, design, scheme, seed[0], splits, views, permuter, places
    )


def _check_group_map(loops: Sequence[SubAnalysis], settings: Settings) -> None:
    """Places are matched across loop values by position or name."""
    if not (settings.get("group_test") and (space := space_of(settings))):
        return
    first, matched = loops[0].part, space.shared_axes
    for part in (loop.part for loop in loops):
        if difference := axes_difference(first.layout.axes.only(matched), part.layout.axes.only(matched)):
            raise InputError(
                f"analysis.group_test: {first.name} and {part.name} have different {difference}. Bring them onto "
                'the same, or add "group_test": null to get only their own maps.'
            )


def permutation_notes(loops: Sequence[SubAnalysis]) -> list[str]:
    """What is moved, and where a design has fewer labellings than were asked for."""
    notes, kinds = [], [loop.permuter.description for loop in loops if loop.permuter]
    commonest = max(kinds, key=Counter(kinds).__getitem__, default="")
    for loop in loops:
        if permuter := loop.permuter:
            usual = permuter.description == commonest
            notes.append(f"permuting with {permuter.description}{'' if usual else f' (for {loop.part.name})'}.")
            if permuter.is_exhaustive:
                notes.append(
                    f"there are only {permuter.n_labellings} distinct labellings, so all are tried. The smallest "
                    f"possible p is {1 / permuter.n_labellings:.3g}, or more if swapping whole classes ties."
                )
    return list(dict.fromkeys(notes))[:_MOST_NOTES]


def _scheme(settings: Settings, subset: Subset, *, needs_validation: bool) -> Scheme:
    kind = settings["xval_type"]
    if kind in RANDOM_SPLIT_SCHEMES:
        _, validation, test = settings["train_val_test"]
        if subset.held is None:
            return Scheme("random", test_share=test / 100, validation_share=validation / 100)
        share = validation / (100 - test)
    else:
        share = validation if (validation := settings.get("validation", 0)) < 1 else validation / 100
    if subset.held is not None or (kind == "cross_decode" and not settings.get("group_by")):
        kind = "fixed"
    folds = settings.get("folds", 0) if kind == "kfold" else 0
    return Scheme(kind, folds, validation_share=share if needs_validation else 0.0)


def _design(subset: Subset, scheme: Scheme, settings: Settings) -> Design:
    attributes, group_by = subset.part.attributes, as_list(settings.get("group_by"))
    directions = []
    if subset.sides:
        directions = [subset.sides, subset.sides[::-1]] if settings.get("both_directions") else [subset.sides]
    if subset.held is not None:
        everything = np.ones(len(attributes), bool)
        directions = [(train & ~subset.held, test & subset.held) for train, test in directions or [(everything,) * 2]]
    with located("analysis.group_by"):
        if subset.sides and "group_by" not in settings:
            group_by = separating_grouping(
                attributes, subset.roles.dividing(attributes, subset.target.name), *subset.sides
            )
        design = make_design(attributes, subset.target, group_by)
        design = replace(design, directions=tuple(directions))
        check_independence(subset.part, subset.roles, design, settings)
    if scheme.kind == "fixed" and any((train & test).any() for train, test in directions):
        raise InputError(
            'analysis: some samples are in both train_on and test_on. Make them disjoint, or add "group_by".'
        )
    return design


def _views(part: Part, design: Design, settings: Settings) -> list[View]:
    views = [View(part.name, GROUP, np.ones(len(part.attributes), bool))]
    if "score_by" in settings:
        with located("analysis.score_by"):
            values = complete_column(part.attributes, settings["score_by"])
        tested = np.any([test for _, test in design.directions], axis=0) if design.directions else slice(None)
        looped = "loop_over" in settings
        views = [
            View(
                *(f"{part.name}/{value}", f"{GROUP}/{value}") if looped else (str(value), GROUP),
                (values == value).to_numpy(bool),
            )
            for value in ordered_values(values[tested])
        ]
    if GROUP in (part.name, *(view.name for view in views)):
        raise InputError(f'the value "{GROUP}" would be confused with the summary\'s rows of that name. Rename it.')
    if len(design.directions) == 2:
        return [replace(view, direction=direction) for view in views for direction in (*DIRECTIONS, MEAN_OF_DIRECTIONS)]
    return views


def _released() -> np.ndarray:
    raise RuntimeError("a result does not hold its samples")
