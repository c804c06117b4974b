"""Refuses designs that cannot work, by name, before anything is trained."""

import numpy as np

from dt_core.errors import InputError, counted, listing
from dt_core.splits.design import Design
from dt_core.splits.schemes import Scheme, Split


def check_design(scheme: Scheme, design: Design) -> None:
    counts = np.bincount(design.strata, minlength=design.target.n_outputs)
    smallest = f'class "{design.target.classes[counts.argmin()]}"' if design.target.is_categorical else "the data"
    if counts.min() == 0:
        raise InputError(f'there are no samples of {smallest}. Leave this part out with "select".')
    for direction in design.directions:
        for mask, verb in zip(direction, ("train", "test"), strict=True):
            if not mask.any():
                raise InputError(
                    f'there are no samples to {verb} on. Leave this part out with "select", or drop "loop_over".'
                )
    if design.groups is not None and scheme.kind != "fixed":
        _check_groups(scheme, design, design.groups)
    elif not design.directions and counts.min() < max(2, scheme.folds):
        need = f"{scheme.folds} folds" if scheme.folds else "both training and testing"
        raise InputError(
            f"{smallest} has {counted(counts.min(), 'sample')}, too few for {need}. "
            f'{"Use fewer folds, or leave" if scheme.folds > 2 else "Leave"} it out with "select".'
        )


def _check_groups(scheme: Scheme, design: Design, groups: np.ndarray) -> None:
    n_groups = len(design.group_names)
    if n_groups == 1:
        raise InputError(
            f"all samples have the same {design.grouped_by} ({design.group_names[0]}), so none can be held out. "
            "Group by another attribute."
        )
    if n_groups < scheme.folds:
        raise InputError(
            f"{scheme.folds} folds need as many groups, but {design.grouped_by} has {n_groups}. "
            f'Set "folds" to {n_groups} or fewer.'
        )
    for label, name in enumerate(design.target.classes):
        homes = np.unique(groups[design.labels == label])
        if len(homes) == 1:
            raise InputError(
                f'class "{name}" occurs only in {design.grouped_by} {design.group_names[homes[0]]}, so it cannot '
                'be both trained on and tested. Leave it out with "select", or group by another attribute.'
            )


def check_split(split: Split, design: Design, pseudo_size: int = 1, cells: np.ndarray | None = None) -> None:
    """With pseudo-trials, only samples that fill one count, each within one of the `cells`."""

    def whole_trials(rows: np.ndarray) -> np.ndarray:
        width = design.target.n_outputs
        if cells is None:
            return np.bincount(design.strata[rows], minlength=width)
        counts = np.bincount(cells[rows] * width + design.strata[rows], minlength=(cells.max() + 1) * width)
        return (counts.reshape(-1, width) // pseudo_size).sum(axis=0)

    when = f" when {design.grouped_by} {split.held_out} is held out" if split.held_out else ""
    unit = f"pseudo-trial of {pseudo_size}" if pseudo_size > 1 else "sample"
    fix = "Widen what is trained on" if design.directions else "Hold out less"
    fix = "Use a smaller size" if pseudo_size > 1 else fix
    counts = whole_trials(split.train)
    if not counts.all():
        missing = [f'"{name}"' for name, count in zip(design.target.classes, counts, strict=False) if not count]
        raise InputError(
            f"no {unit}{f' of class {listing(missing)}' if missing else ''} is left to train on{when}. "
            f'{fix}, or leave the class out with "select".'
        )
    if pseudo_size > 1 and not whole_trials(split.test).any():
        raise InputError(f"no {unit} is left to test on{when}. Use a smaller size or fewer folds.")
