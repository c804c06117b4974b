"""Refuses designs that cannot work, by name, before anything is trained."""

import numpy as np

from dt_core.errors import InputError, listing
from dt_core.splits.design import Design
from dt_core.splits.schemes import Scheme, Split


def check_design(scheme: Scheme, design: Design) -> None:
    counts = np.bincount(design.labels, minlength=len(design.classes))
    smallest = design.classes[counts.argmin()]
    if counts.min() == 0:
        raise InputError(f'there are no samples of class "{smallest}". Leave this part out with "select".')
    if design.groups is not None:
        _check_groups(scheme, design, design.groups)
    elif counts.min() < max(2, scheme.folds):
        need = f"{scheme.folds} folds" if scheme.folds else "both training and testing"
        raise InputError(
            f'class "{smallest}" has {counts.min()} samples, too few for {need}. '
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
    for label, name in enumerate(design.classes):
        homes = np.unique(groups[design.labels == label])
        if len(homes) == 1:
            raise InputError(
                f'class "{name}" occurs only in {design.grouped_by} {design.group_names[homes[0]]}, so it cannot '
                'be both trained on and tested. Leave it out with "select", or group by another attribute.'
            )


def check_split(split: Split, design: Design) -> None:
    counts = np.bincount(design.labels[split.train], minlength=len(design.classes))
    if missing := [f'"{name}"' for name, count in zip(design.classes, counts, strict=True) if not count]:
        when = f" when {design.grouped_by} {split.held_out} is held out" if split.held_out else ""
        raise InputError(
            f"no sample of class {listing(missing)} is left to train on{when}. Hold out less, "
            'or leave the class out with "select".'
        )
