"""The analysis's `steps`: each is fitted on a split's training side, then applied to every side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dt_core.data.dataset import Axes
from dt_core.data.parts import Layout
from dt_core.errors import InputError
from dt_core.preprocessing.scaling import Scaler, feature_pools
from dt_core.preprocessing.transforms import ConfoundRemoval, Imputation, Projection, RegionMeans, Selection, Transform

Step = dict[str, Any]
USES_LABELS = ("select_features", "pseudo_trials")
SAME_AT_EVERY_PLACE = ("impute", "remove_confounds", "pseudo_trials")  # they treat each feature on its own
_AFTER_SCALING = ("select_features", "pca")


@dataclass(frozen=True, eq=False)
class Side:
    values: np.ndarray
    labels: np.ndarray
    rows: np.ndarray  # which sample each is; for a pseudo-trial, its first
    confounds: np.ndarray


@dataclass(frozen=True, eq=False)
class StepInputs:
    """What steps need to know of a loop value's samples."""

    confounds: np.ndarray  # samples × columns
    confound_columns: dict[str, np.ndarray]  # by attribute, a mask of its columns
    cells: np.ndarray  # per sample; a pseudo-trial stays within one
    regions: np.ndarray | None


def with_scaling(steps: Sequence[Step], scaling: Step) -> list[Step]:
    """Scaling goes before the first step that compares features, or else last."""
    place = next((number for number, step in enumerate(steps) if step["step"] in _AFTER_SCALING), len(steps))
    return [*steps[:place], {"step": "scale", **scaling}, *steps[place:]]


def flat_layout(n_features: int) -> Layout:
    return Layout((n_features,), None, Axes())


def layout_after(steps: Sequence[Step], layout: Layout, inputs: StepInputs, n_train: int) -> Layout:
    """Also refuses steps that ask for more than there is. PCA by variance is taken to keep all it can."""
    for step in steps:
        if step["step"] == "scale":
            feature_pools(step["per"], layout)
        elif step["step"] == "pseudo_trials":
            n_train //= step["size"]
        elif step["step"] == "region_means":
            layout = flat_layout(int(np.max(np.asarray(inputs.regions))) + 1)
        elif step["step"] == "select_features":
            if 0 < layout.n_features * step.get("percent", 0) < 100:
                raise InputError(f"{step['percent']}% of {layout.n_features} features is less than one. 10 means 10%.")
            layout = flat_layout(_n_selected(step, layout.n_features))
        elif step["step"] == "pca":
            most = min(layout.n_features, n_train - 1)
            if step["components"] > most:
                raise InputError(
                    f"pca cannot give {step['components']} components from {layout.n_features} features and "
                    f"{n_train} training samples. Ask for {most} or fewer."
                )
            layout = flat_layout(int(step["components"]) or most)
    return layout


def run_steps(
    steps: Sequence[Step], sides: list[Side], layout: Layout, inputs: StepInputs, rng: np.random.Generator
) -> tuple[list[Side], Layout, list[Transform]]:
    """The first side is the training side."""
    transforms = []
    for step in steps:
        if step["step"] == "pseudo_trials":
            sides = [_pseudo_trials(side, step["size"], inputs.cells, rng) for side in sides]
            continue
        transform = _fit(step, sides[0], layout, inputs)
        sides = [replace(side, values=transform(side.values, side.confounds)) for side in sides]
        if isinstance(transform, Selection | Projection | RegionMeans):
            layout = flat_layout(sides[0].values.shape[1])
        transforms.append(transform)
    return sides, layout, transforms


def _fit(step: Step, train: Side, layout: Layout, inputs: StepInputs) -> Transform:
    match step["step"]:
        case "scale":
            scaler = Scaler(train.values, step["method"], step["value"], feature_pools(step["per"], layout))
            return scaler.fit(np.arange(len(train.values)))
        case "impute":
            known = np.count_nonzero(~np.isnan(train.values), axis=0)
            return Imputation(np.nansum(train.values, axis=0, dtype=float) / np.maximum(known, 1))
        case "region_means":
            return RegionMeans(np.asarray(inputs.regions))
        case "remove_confounds":
            used = np.any([inputs.confound_columns[name] for name in step["attributes"]], axis=0)
            return _confound_removal(train, used)
        case "select_features":
            best_first = np.argsort(-_variance_explained(train), kind="stable")
            return Selection(np.sort(best_first[: _n_selected(step, len(best_first))]))
    return _principal_components(train.values, step["components"])


def _n_selected(step: Step, n_features: int) -> int:
    if step.get("k", 0) > n_features:
        raise InputError(f"select_features cannot keep {step['k']} of only {n_features} features.")
    return int(step.get("k") or max(1, round(n_features * step["percent"] / 100)))


def _variance_explained(train: Side) -> np.ndarray:
    """Ranks features as the F test does: ANOVA for classes, correlation for a continuous target."""
    centred = train.values - train.values.mean(axis=0)
    if train.labels.dtype.kind == "f":
        contrasts = (train.labels - train.labels.mean())[None]
    else:
        contrasts = train.labels == np.unique(train.labels)[:, None]
    contrasts = contrasts / np.maximum(np.linalg.norm(contrasts, axis=1, keepdims=True), 1e-300)
    explained = ((contrasts.astype(centred.dtype) @ centred).astype(float) ** 2).sum(axis=0)
    total = np.einsum("ij,ij->j", centred, centred).astype(float)
    varies = (train.values != train.values[0]).any(axis=0) & (total > 0)
    return np.where(varies, explained / np.where(varies, total, 1), -1)


def _confound_removal(train: Side, used: np.ndarray) -> ConfoundRemoval:
    centre = train.confounds.mean(axis=0)
    varies = used & (np.ptp(train.confounds, axis=0) > 0)
    spread = np.where(varies, train.confounds.std(axis=0), np.inf)
    inverse = np.linalg.pinv((train.confounds - centre) / spread, rtol=1e-10)
    return ConfoundRemoval(centre, inverse @ (train.values - train.values.mean(axis=0)) / spread[:, None])


def _principal_components(values: np.ndarray, components: float) -> Projection:
    """From whichever Gram matrix is smaller. Below 1, `components` is the share of variance to keep."""
    centre = values.mean(axis=0, dtype=float)
    centred = values - centre
    wide = len(centred) < len(centre)
    variances, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    variances, vectors = variances[::-1], vectors[:, ::-1]
    count = int(components) or int(np.searchsorted(np.cumsum(variances), components * variances.sum(), "right")) + 1
    variances, vectors = variances[:count], vectors[:, :count]
    # Directions beyond the data's rank are rounding error, and get no weight.
    real = variances > 1e-12 * variances[0]
    vectors = centred.T @ vectors / np.sqrt(np.where(real, variances, np.inf)) if wide else vectors * real
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return Projection(centre, vectors * np.where(largest < 0, -1, 1))


def _pseudo_trials(side: Side, size: int, cells: np.ndarray, rng: np.random.Generator) -> Side:
    """Means of `size` random samples of one class. Each sample is used once, and leftovers not at all."""
    order = rng.permutation(len(side.rows))
    kinds = cells[side.rows] * (side.labels.max(initial=0) + 1) + side.labels
    order = order[np.argsort(kinds[order], kind="stable")]
    pools = np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
    members = np.sort(np.concatenate([pool[: len(pool) // size * size] for pool in pools]).reshape(-1, size), axis=1)
    members = members[np.argsort(members[:, 0])]
    first = members[:, 0]
    return Side(
        side.values[members].mean(axis=1), side.labels[first], side.rows[first], side.confounds[members].mean(axis=1)
    )
