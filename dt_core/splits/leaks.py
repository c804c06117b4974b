"""Refuses data and splits through which the answer could reach the model."""

import numpy as np
import pandas as pd

from dt_core.data.dataset import column
from dt_core.data.parts import Part, feature_name
from dt_core.errors import DesignError, InputError, listing, located
from dt_core.job.rules import named_groups
from dt_core.job.schema import Settings
from dt_core.names import grouping_names
from dt_core.splits.copies import refuse_copies
from dt_core.splits.design import Design
from dt_core.splits.evidence import is_constant_within, means_by, whitened
from dt_core.splits.roles import Roles
from dt_core.splits.targets import Target
from dt_core.stats.metrics import pearson_r

_COLUMNS_EXAMINED = (4, 256)  # a glance, and then enough to be sure


def check_samples(part: Part, roles: Roles, target: Target, settings: Settings) -> None:
    """The checks that need the samples themselves."""
    with located(f"analysis.{target.key}"):
        values = column(part.attributes, target.name)
    if target.is_categorical:
        labels = pd.factorize(values, use_na_sentinel=False)[0]
        place = _copy_of_classes(part.matrix(), labels) if 0 < labels.max() < len(labels) / 2 else None
    else:
        labels = np.zeros(len(values), np.intp)
        place = _copy_of_values(part.matrix(), values.to_numpy(float)) if values.dtype.kind in "iuf" else None
    if place is not None:
        raise DesignError(
            f'{feature_name(part.layout, place)} is "{target.name}" itself, or a recoding of it. '
            'Remove it from the features (for a table, list it in "attributes").'
        )
    with located("analysis.group_by"):
        grouped = [column(part.attributes, name) for name in named_groups(settings)]
    groups = part.attributes.groupby(grouped).ngroup().to_numpy() if grouped else np.arange(len(values))
    refuse_copies(part.matrix(), groups, part.attributes.index)
    if not grouped:
        for name in part.attributes.columns:
            units = pd.factorize(part.attributes[name], use_na_sentinel=False)[0]
            is_settled = "group_by" not in settings and name in roles.groupings  # by asking for `group_by`
            if name == values.name or is_settled or not 0 < units.max() < len(units) / 2:
                continue
            if all(_is_centred_within(part.matrix(), units, labels, width) for width in _COLUMNS_EXAMINED):
                with located("analysis.group_by"):
                    raise _centring_error([name])


def check_independence(part: Part, roles: Roles, design: Design, settings: Settings) -> None:
    target = column(part.attributes, design.target.name).name
    groupings = roles.dividing(part.attributes, str(target))
    groups = np.arange(len(design.labels)) if design.groups is None else design.groups
    if "group_by" not in settings and (design.groups is None or roles.whole):
        divided = [name for name in groupings if not _lies_within(part.attributes[name], groups)]
    else:
        divided = []
    if divided:
        raise DesignError(
            f"is needed, because the data has {listing(divided)}. Samples recorded together are alike, so "
            f'splitting them at random inflates the score. Add "group_by": "{divided[0]}", or '
            '"group_by": null if the samples are independent.'
        )
    subjects = [name for name in groupings if name in roles.subjects and design.groups is not None]
    for name in subjects:
        by_subject = pd.DataFrame({"label": design.labels, "group": groups}).groupby(part.attributes[name].to_numpy())
        most = by_subject.nunique().max()
        if most["label"] == 1 and most["group"] > 1:
            raise DesignError(
                f'would divide a {name}, but each {name} has one value of "{target}", so recognising the {name} would '
                f'give the answer. Use "group_by": "{name}".'
            )
    runs = [name for name in part.modelled_within if name in part.attributes and part.attributes[name].nunique() > 1]
    if runs and pd.Series(groups).groupby([part.attributes[name].to_numpy() for name in runs]).nunique().max() > 1:
        raise DesignError(
            "would divide a run, but the samples that are estimated from one run share its noise. "
            f'Use "group_by": "{(grouping_names(runs, "run") or runs)[-1]}".'
        )
    for scope in part.centred_within:
        names = [name for name in scope if name in part.attributes and part.attributes[name].nunique() > 1]
        if target in names:
            raise InputError(
                f'cannot help: data.prepare works within "{target}", which builds the answer into the data.'
            )
        scopes = [part.attributes[name].to_numpy() for name in names]
        if names and pd.Series(groups).groupby(scopes).nunique().max() > 1:
            raise _centring_error(names)


def _lies_within(values: pd.Series, groups: np.ndarray) -> bool:
    return is_constant_within(groups, pd.factorize(values, use_na_sentinel=False)[0])


def check_confounds(design: Design, confounds: np.ndarray, *, linear: bool) -> None:
    """Subtracting a confound writes it into the features, where a model may find it again."""
    target = design.target.as_columns(design.labels)
    target, confounds = target - target.mean(axis=0), confounds - confounds.mean(axis=0)
    if np.linalg.norm(target - confounds @ np.linalg.lstsq(confounds, target)[0]) < 1e-4 * np.linalg.norm(target):
        raise InputError("the confounds determine the target exactly, so no effect can be told apart from them.")
    explained = np.square(whitened(confounds).T @ whitened(target)).sum()
    freedom = np.linalg.matrix_rank(confounds) * np.linalg.matrix_rank(target)
    if not linear and len(target) * explained > freedom + 2 * np.sqrt(2 * freedom):
        matching = (
            ', or put the step "match" before it, for the same attributes' if design.target.is_categorical else ""
        )
        raise DesignError(
            "the confounds go with the target, and remove_confounds takes out only their linear effect. A non-linear "
            f"model could decode what is left. Use a linear model{matching}."
        )


def separating_grouping(
    attributes: pd.DataFrame, groupings: list[str], train: np.ndarray, test: np.ndarray
) -> list[str]:
    """Cross-decoding needs no `group_by` if its two sides already come from different runs or subjects."""
    for name in groupings:
        if not attributes[name][train].isin(attributes[name][test]).any():
            return [name]
    return []


def _centring_error(names: list[str]) -> InputError:
    return DesignError(
        f"would divide a {names[0]}, but the data was centred within each {names[0]}. That ties its samples together, "
        f'and splitting them scores above chance on noise. Use "group_by": "{names[0]}".'
    )


def _copy_of_values(matrix: np.ndarray, target: np.ndarray) -> int | None:
    """A column that is the target in some unit."""
    rows = np.flatnonzero(np.isfinite(target))
    rows = rows[:: max(1, len(rows) // 64)]
    if len(rows) < 8 or not np.ptp(target[rows]):
        return None
    fit = np.abs(pearson_r(target[rows], matrix[rows].T.astype(float)))
    return int(np.nanargmax(fit)) if (fit > 1 - 1e-9).any() else None


def _copy_of_classes(matrix: np.ndarray, labels: np.ndarray) -> int | None:
    """A column with one value per class and another for each class: the labels, perhaps recoded."""
    _, first_rows = np.unique(labels, return_index=True)
    codes = matrix[first_rows]
    suspects = np.arange(matrix.shape[1])
    for row in range(len(matrix)):
        suspects = suspects[matrix[row, suspects] == codes[labels[row], suspects]]
        if row == 0:
            suspects = suspects[(np.diff(np.sort(codes[:, suspects].astype(float), axis=0), axis=0) != 0).all(0)]
        if not len(suspects):
            return None
    return int(suspects[0])


def _is_centred_within(matrix: np.ndarray, groups: np.ndarray, labels: np.ndarray, width: int) -> bool:
    """Whether the groups' means agree far better than the noise in their samples allows."""
    values = matrix[:, :: -(-matrix.shape[1] // width)].astype(float)
    level = values.mean(axis=0)
    values -= level

    def explained_by(codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes) @ means_by(values, codes) ** 2

    total = np.einsum("ij,ij->j", values, values)
    noise, between = (total - explained_by(labels)) / len(values), explained_by(groups) / groups.max()
    varying = noise > 1e-12 * (level**2 + total / len(values))
    # Chance alone gives a ratio near 1.
    if not varying.any():
        return width < _COLUMNS_EXAMINED[-1]
    return bool((between[varying] / noise[varying]).mean() < 1e-4)
