"""Lays out one loop value: its design, splits, summary rows and permutations. Refuses what cannot work."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.atlas import regions_of
from dt_core.data.combining import axes_difference
from dt_core.data.dataset import complete_column
from dt_core.data.parts import Layout, Part
from dt_core.data.selection import ordered_values
from dt_core.errors import InputError, located
from dt_core.job.rules import RANDOM_SPLIT_SCHEMES, target_of
from dt_core.job.schema import Settings
from dt_core.maps.places import NO_FEATURE, make_places
from dt_core.names import as_list, grouping_names
from dt_core.planning.plan import Loop, Recipe
from dt_core.preprocessing.steps import StepInputs, layout_after
from dt_core.preprocessing.transforms import confound_levels, confound_matrix
from dt_core.splits.design import Design, make_design
from dt_core.splits.feasibility import check_design, check_split
from dt_core.splits.leaks import check_confounds, check_independence, separating_grouping
from dt_core.splits.permutations import make_permuter
from dt_core.splits.schemes import DIRECTIONS, Scheme, draw_splits, inner_splits
from dt_core.stats.scoring import MEAN_OF_DIRECTIONS, View

GROUP = "group"
_MOST_NOTES = 6


@dataclass(frozen=True, eq=False)
class Subset:
    """The samples of one loop value and contrast."""

    part: Part
    contrast: str
    classes: tuple[Any, ...]
    sides: tuple[np.ndarray, np.ndarray] | None  # masks of train_on and test_on
    held: np.ndarray | None  # a mask of the holdout, when that is to be tested on
    atlases: dict[str, Path]  # an atlas under the name "", or masks by region


def plan_loop(index: int, subset: Subset, settings: Settings, recipes: list[Recipe]) -> Loop:
    part = subset.part
    scheme = _scheme(settings, subset, needs_validation=recipes[0].learner.needs_validation)
    design = _design(subset, scheme, settings)
    check_design(scheme, design)
    views = _views(part, design, settings)
    with located("analysis.steps"):
        confounds = [name for recipe in recipes for step in recipe.steps for name in step.get("attributes", ())]
        levels = confound_levels(part.attributes, confounds)
        owners = np.array([name for name, categories in levels.items() for _ in categories or [name]])
        step_inputs = StepInputs(
            confound_matrix(part.attributes, levels),
            {name: owners == name for name in levels},
            _pseudo_trial_cells(part.attributes, design, settings),
            regions_of(subset.atlases[""], part.layout)[0] if subset.atlases and "map" not in settings else None,
        )
        if confounds:
            check_confounds(part, design, step_inputs.confounds, linear=all(r.learner.is_linear for r in recipes))
    loop = Loop(index, part, subset.contrast, design, scheme, settings["seed"], [], views, step_inputs, levels, None)
    splits = [draw_splits(scheme, design, loop.random("splits", iteration)) for iteration in range(settings["nits"])]
    pseudo_size = max((step.get("size", 1) for recipe in recipes for step in recipe.steps), default=1)
    for folds in splits:
        for split in folds:
            check_split(split, design, pseudo_size, step_inputs.cells)
    with located("analysis.tune"):
        for split in splits[0] if len(recipes) > 1 else ():
            inner_splits(design, split, scheme.validation_share, loop.random("check"))
    permuter = None
    if "permutations" in settings:
        with located("analysis.permutations"):
            seed = (settings["seed"], part.name, subset.contrast)
            permuter = make_permuter(design, part.attributes, settings["permutations"], seed)
    with located("analysis.map"):
        places = make_places(settings["map"], part.layout, subset.atlases) if "map" in settings else None
        if places and settings["map"]["type"] == "time_generalization" and part.layout.kept is not None:
            layouts = map(places.layout_at, range(len(places)))
            if len({None if own.kept is None else own.kept.tobytes() for own in layouts}) > 1:
                raise InputError(
                    "some channels are NaN at some times only, so a model of one time cannot be tested at another."
                )
    return replace(loop, splits=splits, permuter=permuter, places=places)


def check_group_map(loops: list[Loop], settings: Settings) -> None:
    """Places are matched across loop values by position or name."""
    if not settings.get("group_test"):
        return
    first, kind = loops[0].part, settings["map"]["type"]
    matched = ("grid", "affine") if kind == "searchlight" else ("times",) if kind.startswith("time") else ()
    for part in (loop.part for loop in loops):
        if difference := axes_difference(first.layout.axes.only(matched), part.layout.axes.only(matched)):
            raise InputError(
                f"analysis.group_test: {first.name} and {part.name} have different {difference}. Bring them onto "
                'the same, or add "group_test": null to get only their own maps.'
            )


def model_layout(loop: Loop, recipe: Recipe) -> Layout:
    """What the model sees, after the steps."""
    layout = loop.part.layout
    if loop.places is not None:  # the smallest is the one that steps could ask too much of
        blocks = (loop.places.members(start, start + 4096) for start in range(0, len(loop.places), 4096))
        needs_sizes = len(recipe.steps) > 1 or recipe.learner.needs_validation
        sizes = np.concatenate([(block != NO_FEATURE).sum(axis=1) for block in blocks]) if needs_sizes else [0]
        layout = loop.places.layout_at(int(np.argmin(sizes)) if needs_sizes else len(loop.places) // 2)
    n_train = min(len(split.train) for folds in loop.splits for split in folds)
    with located("analysis.steps" if len(recipe.steps) > 1 else "analysis.scaling_per"):
        return layout_after(recipe.steps, layout, loop.step_inputs, n_train)


def permutation_notes(loops: list[Loop]) -> list[str]:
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
    return Scheme(kind, settings.get("folds", 0) if kind == "kfold" else 0, validation_share=share * needs_validation)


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
            group_by = separating_grouping(attributes, target_of(settings), *subset.sides)
        design = make_design(attributes, target_of(settings), subset.classes, group_by)
        design = replace(design, directions=tuple(directions))
        check_independence(subset.part, design, settings)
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


def _pseudo_trial_cells(attributes: pd.DataFrame, design: Design, settings: Settings) -> np.ndarray:
    """Trials of different subjects, or that are scored apart, are never averaged together."""
    names = [*grouping_names(attributes.columns, "subject"), *as_list(settings.get("score_by"))]
    if not names or "steps" not in settings:
        return np.zeros(len(design.labels), np.intp)
    codes = np.column_stack([pd.factorize(complete_column(attributes, name))[0] for name in names])
    return np.unique(codes, axis=0, return_inverse=True)[1].ravel()
