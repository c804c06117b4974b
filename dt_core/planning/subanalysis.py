"""Lays out one subset: its design, splits, summary rows, permutations and places. Refuses what cannot work."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd

from dt_core.data.combining import axes_difference
from dt_core.data.dataset import complete_column
from dt_core.data.parts import Part
from dt_core.data.selection import ordered_values
from dt_core.errors import DesignError, InputError, listing, located, note, noting
from dt_core.job.rules import RANDOM_SPLIT_SCHEMES, named_groups
from dt_core.job.schema import Settings, section_schema
from dt_core.machine import require_room
from dt_core.planning.group_design import group_design
from dt_core.planning.subsets import Subset, loop_name
from dt_core.seeds import generator
from dt_core.spaces.base import space_of
from dt_core.spaces.places import Places
from dt_core.splits.design import Design, grouped, make_design
from dt_core.splits.evidence import is_constant_within
from dt_core.splits.feasibility import check_design, check_split
from dt_core.splits.labelled import Labelled
from dt_core.splits.leaks import check_independence, separating_grouping
from dt_core.splits.permutations import Permuter, make_permuter
from dt_core.splits.roles import Roles, Units
from dt_core.splits.schemes import DIRECTIONS, Scheme, Split, draw_splits
from dt_core.stats.scoring import GROUP, MEAN_OF_DIRECTIONS, View

_MOST_NOTES, _MOST_FAULTS_SHOWN = 6, 5

RoleFinder = Callable[[Labelled, Roles, Units | None], Roles]  # the last is what the job keeps apart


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
    splits: list[Sequence[Split]]  # by iteration, then fold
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
        return [*read, self.places.members(0, len(self.places))] if self.places.members_were_read else read

    def random(self, *purpose: object) -> np.random.Generator:
        return generator(self.seed, self.part.name, self.contrast, *purpose)

    def without_data(self) -> Self:
        return replace(self, part=replace(self.part, matrix=_released, cut_from=None))

    def columns(self, name: str | None = None, direction: str = "") -> dict[str, str]:
        """How a table's rows say what they belong to."""
        tags = {"contrast": self.contrast, "direction": direction}
        return {"loop": name or self.part.name} | {key: value for key, value in tags.items() if value}

    def columns_of(self, view: View, *, of_group: bool = False) -> dict[str, str]:
        columns = self.columns(view.group if of_group else view.name, view.direction)
        return columns | {"features": view.features} if view.features else columns

    def split_sizes(self) -> pd.DataFrame:
        """For each class, the fewest to the most samples on each side of a split."""
        design = self.design
        table = pd.DataFrame(self.columns() | {"class": [str(name) for name in design.target.classes or ["all"]]})
        for side in ("train", "validation", "test"):
            counts = np.array(
                [
                    np.bincount(design.strata[getattr(split, side)], minlength=len(table))
                    for split in chain(*self.splits)
                ]
            )
            ranges = zip(counts.min(axis=0), counts.max(axis=0), strict=True)
            table[side] = [str(least) if least == most else f"{least} to {most}" for least, most in ranges]
        return table


def plan_each[Sub: SubAnalysis](
    subsets: Sequence[Subset], settings: Settings, plan_one: Callable[[int, Subset], Sub], faults: list[InputError]
) -> list[Sub]:
    """`faults` has the loop values that could not be read, and gets those that cannot be analysed.

    They are left out, unless they are so many that the job itself must be wrong.
    """
    loops: list[Sub] = []
    noted_by = defaultdict(list)
    for subset in subsets:
        name, notes = loop_name(subset.part, settings), dict[str, bool]()
        try:
            with located(name), located(subset.contrast), noting(notes, silently=True):
                loops.append(plan_one(len(loops), subset))
        except InputError as error:
            faults.append(error)
        for each in notes.items():
            noted_by[each].append(name)
    for (text, is_warning), names in noted_by.items():
        whose = f"For {listing(dict.fromkeys(names), 8)}: " if len(names) < len(loops) else ""
        note(whose + text, is_warning=is_warning)
    unsettled = [fault for fault in faults if isinstance(fault, DesignError)]
    if unsettled or (faults and ("loop_over" not in settings or len(faults) > len(loops))):
        raise all_of(unsettled or faults)
    _check_group_map(loops, settings)
    return loops


def all_of(faults: Sequence[InputError]) -> InputError:
    more = [f"...and {len(faults) - _MOST_FAULTS_SHOWN} more."] if len(faults) > _MOST_FAULTS_SHOWN else []
    return InputError("\n".join([*map(str, faults[:_MOST_FAULTS_SHOWN]), *more]))


def lay_out(
    index: int, subset: Subset, settings: Settings, *, needs_validation: bool = False, find: RoleFinder | None = None
) -> SubAnalysis:
    """`find` completes the roles from the data."""
    part, design = subset.part, _design(subset, settings)
    if find:
        subset = replace(
            subset, roles=find(Labelled(part, subset.target, design.labels), subset.roles, _kept_apart(subset, design))
        )
        design = _with_roles(design, subset, settings)
    with located("analysis.group_by"):
        check_independence(part, subset.roles, design, settings)
    scheme = _scheme(settings, subset, design, needs_validation=needs_validation)
    if scheme.kind == "fixed" and any((train & test).any() for train, test in design.directions):
        raise InputError(
            'analysis: some samples are in both train_on and test_on. Make them disjoint, or add "group_by".'
        )
    check_design(scheme, design)
    n_folds = scheme.folds or (1 if scheme.kind in ("random", "fixed") else len(design.group_names))
    n_held = min(n_folds * len(design.labels), max(2**23, scheme.folds * len(design.labels)))
    n_values = settings["nits"] * (n_held + len(design.labels) * design.target.n_outputs)
    require_room(8 * n_values, "keeping every split and score", 'Lower "nits" or "folds", or use fewer classes.')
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
    if settings["group_test"].keys() & {"test", "covariates"}:
        subjects = {view.name: loop.part.attributes[view.mask] for loop in loops for view in loop.views}
        group_design(list(subjects.values()), settings["group_test"])
    for part in (loop.part for loop in loops):
        if difference := axes_difference(first.layout.axes.only(matched), part.layout.axes.only(matched)):
            raise InputError(
                f"analysis.group_test: {first.name} and {part.name} have different {difference}. Bring them onto "
                'the same, or add "group_test": null to get only their own maps.'
            )


def findings_in_words(loops: Sequence[SubAnalysis], *, warnings: bool) -> list[str]:
    """What the data showed, once for all the loop values that showed it."""
    gathered = defaultdict(list)
    for finding in (finding for loop in loops for finding in loop.roles.findings if finding.is_warning == warnings):
        gathered[finding.evidence].append(finding)
    sentences = []
    for evidence, findings in gathered.items():
        asides = [f"z = {np.median([each.z for each in findings]):.1f}"] if np.isfinite(findings[0].z) else []
        if len(findings) < len(loops):
            asides.append(f"in {len(findings)} of {len(loops)} analyses")
        aside = f" ({', '.join(asides)})" if asides else ""
        sentences.append(f"{evidence}{aside}. {findings[0].consequence}".strip())
    return sentences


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
                    f"possible p is {permuter.smallest_p:.3g}."
                )
    return list(dict.fromkeys(notes))[:_MOST_NOTES]


def _scheme(settings: Settings, subset: Subset, design: Design, *, needs_validation: bool) -> Scheme:
    kind = settings["xval_type"]
    if kind in RANDOM_SPLIT_SCHEMES:
        _, validation, test = settings["train_val_test"]
        if subset.held is None:
            return Scheme("random", test_share=test / 100, validation_share=validation / 100)
        share = validation / (100 - test)
    else:
        share = validation if (validation := settings.get("validation", 0)) < 1 else validation / 100
    if subset.held is not None or (kind == "cross_decode" and not named_groups(settings)):
        kind = "fixed"
    folds = settings.get("folds", 0) if kind == "kfold" else 0
    if design.groups is not None and (
        subset.roles.whole or folds == section_schema("analysis")["properties"]["folds"]["default"]
    ):
        folds = min(folds, len(design.group_names))
    return Scheme(kind, folds, validation_share=share if needs_validation else 0.0)


def _design(subset: Subset, settings: Settings) -> Design:
    attributes, group_by = subset.part.attributes, named_groups(settings)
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
    return replace(design, directions=tuple(directions))


def _kept_apart(subset: Subset, design: Design) -> Units | None:
    if design.groups is not None:
        return Units(design.group_by, design.groups)
    return Units(("side",), subset.sides[1].astype(np.intp)) if subset.sides else None


def _with_roles(design: Design, subset: Subset, settings: Settings) -> Design:
    roles, holdout = subset.roles, settings.get("holdout", {})
    if roles.whole:
        design = grouped(design, subset.part.attributes, roles.whole)
    is_scattered = holdout.keys() == {"percent"} and (roles.whole or roles.order)
    if is_scattered or (
        roles.whole and subset.held is not None and not is_constant_within(subset.held, roles.whole.codes)
    ):
        example = (
            f'{{"percent": 20, "by": "{roles.whole.attributes[0]}"}}'
            if roles.whole
            else '{"trial": {"min": 400}}, for an attribute that counts the trials'
        )
        raise DesignError(
            f"analysis.holdout: its samples are not independent of the rest. {roles.findings[-1].evidence}. "
            f"Hold out samples that belong together, as in {example}."
        )
    balanced, new = (None if units is None else units.codes for units in (roles.balanced, roles.new))
    return replace(design, order=roles.order, balanced=balanced, new=new)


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
