"""Cross-validation schemes. They see labels and groups, and give only indices.

Everything is drawn over units: groups, or single samples when there are no groups. Units that each hold
one class are drawn class by class.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dt_core.errors import InputError
from dt_core.splits.design import Design

NO_ROWS = np.empty(0, np.intp)
DIRECTIONS = ("forward", "backward")
_ATTEMPTS = 20
_INNER_FOLDS = 5


@dataclass(frozen=True)
class Scheme:
    kind: str  # "random", "kfold", "leave_one_group_out", "cross_decode" (by group) or "fixed" (one split a direction)
    folds: int = 0
    test_share: float = 0.0  # of all samples, for "random"
    validation_share: float = 0.0  # of all samples for "random"; otherwise of the training samples

    @property
    def depends_on_labels(self) -> bool:
        return self.kind in ("random", "kfold") or self.validation_share > 0


@dataclass(frozen=True, eq=False)
class Split:
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    held_out: str = ""  # the groups tested on
    direction: str = ""


def draw_splits(scheme: Scheme, design: Design, rng: np.random.Generator) -> list[Split]:
    """One iteration's splits. Test sets come first, so they are the same for every model."""
    share = scheme.validation_share / (1 - scheme.test_share)
    splits = []
    for direction, is_train, is_test in list(_sides(scheme, design, rng)):
        test = np.flatnonzero(is_test)
        groups = [] if design.groups is None else [design.group_names[g] for g in np.unique(design.groups[test])]
        splits.append(
            Split(*hold_out(design, np.flatnonzero(is_train), share, rng), test, ", ".join(groups), direction)
        )
    return splits


def inner_splits(design: Design, outer: Split, validation_share: float, rng: np.random.Generator) -> list[Split]:
    """Folds of a split's training side, by group where there are several. Each trains on every class."""
    rows = np.sort(np.concatenate([outer.train, outer.validation]))
    codes, groups = design.strata[rows], None
    if design.groups is not None:
        groups = np.unique(design.groups[rows], return_inverse=True)[1]
        if not groups.any():  # one group: adjacent samples of each class stay together
            for code in np.unique(codes):
                groups[codes == code] = np.linspace(0, _INNER_FOLDS, np.sum(codes == code), endpoint=False)
    n_units = int(np.bincount(codes).min()) if groups is None else len(np.unique(groups))
    inner = Design(design.labels[rows], design.target, groups)
    splits = []
    for is_test in _test_masks(Scheme("kfold", min(_INNER_FOLDS, n_units)), inner, rng):
        train, validation = hold_out(design, rows[~is_test], validation_share, rng)
        if len(np.unique(design.strata[train])) == design.target.n_outputs:
            splits.append(Split(train, validation, rows[is_test]))
    if not splits:
        raise InputError("a training set is too small to be split again with every class on both sides.")
    return splits


def _sides(scheme: Scheme, design: Design, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """A direction, and masks of what may be trained on and what is tested."""
    if not design.directions:
        yield from (("", ~is_test, is_test) for is_test in _test_masks(scheme, design, rng))
    for name, (train, test) in zip(DIRECTIONS if len(design.directions) > 1 else [""], design.directions, strict=False):
        if scheme.kind == "fixed":
            yield name, train, test
        else:
            groups = np.asarray(design.groups)
            yield from (
                (name, train & (groups != group), test & (groups == group)) for group in np.unique(groups[test])
            )


def _test_masks(scheme: Scheme, design: Design, rng: np.random.Generator) -> list[np.ndarray]:
    if scheme.kind == "leave_one_group_out":
        return [np.asarray(design.groups) == group for group in range(len(design.group_names))]
    units, strata = _units(design, np.arange(len(design.strata)))
    if scheme.kind == "kfold":
        fold_of_unit = np.empty(len(strata), np.intp)
        fold_of_unit[_shuffled_by_stratum(strata, rng)] = np.arange(len(strata)) % scheme.folds
        return [fold_of_unit[units] == fold for fold in range(scheme.folds)]
    sizes = np.bincount(strata)
    if design.groups is None:
        sizes[:] = sizes.min()  # equal classes in the test set
    return [_draw_units(design.strata, units, strata, _share_of(sizes, scheme.test_share), rng)]


def hold_out(design: Design, rows: np.ndarray, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Divide rows into training and validation."""
    if share == 0 or not len(rows):
        return rows, NO_ROWS
    units, strata = _units(design, rows)
    sizes = np.bincount(strata)
    if design.groups is not None and sizes.min() < 2:
        held = _stretch(design.strata[rows], share, rng)
    else:
        counts = np.minimum(_share_of(sizes, share), sizes - 1)
        held = _draw_units(design.strata[rows], units, strata, counts, rng)
    return rows[~held], rows[held]


def _units(design: Design, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's unit, and each unit's stratum."""
    labels = _by_first_appearance(design.strata[rows])
    if design.groups is None:
        return np.arange(len(rows)), labels
    _, first_rows, units = np.unique(design.groups[rows], return_index=True, return_inverse=True)
    one_class_each = np.array_equal(labels[first_rows][units], labels)
    return units, labels[first_rows] if one_class_each else np.zeros(len(first_rows), np.intp)


def _by_first_appearance(labels: np.ndarray) -> np.ndarray:
    """Codes that stay the same when classes are renamed."""
    _, first_rows, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows))[inverse]


def _share_of(sizes: np.ndarray, share: float) -> np.ndarray:
    return np.maximum(1, np.floor(sizes * share + 0.5 + 1e-9)).astype(np.intp)


def _shuffled_by_stratum(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    order = rng.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")]


def _draw_from_strata(strata: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask with `counts[s]` random members of each stratum s."""
    order = _shuffled_by_stratum(strata, rng)
    in_order = strata[order]
    chosen = np.empty(len(strata), bool)
    chosen[order] = np.arange(len(strata)) - np.searchsorted(in_order, in_order) < counts[in_order]
    return chosen


def _draw_units(
    labels: np.ndarray, units: np.ndarray, strata: np.ndarray, counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A mask over rows, drawn again if it would take the whole of a class."""
    n_classes = np.count_nonzero(np.bincount(labels))
    for _ in range(_ATTEMPTS):
        taken = _draw_from_strata(strata, counts, rng)[units]
        if np.count_nonzero(np.bincount(labels[~taken])) == n_classes:
            break
    return taken


def _stretch(labels: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Adjacent rows with every class inside and outside them; failing that, adjacent rows of each class."""
    totals = np.bincount(labels)
    length = int(_share_of(np.array(len(labels)), share))
    held = np.zeros(len(labels), bool)
    for start in rng.integers(len(labels) - length + 1, size=_ATTEMPTS):
        inside = np.bincount(labels[start : start + length], minlength=len(totals))
        if ((inside >= totals * share / 2) & (inside <= totals * (1 + share) / 2)).all():
            held[start : start + length] = True
            return held
    place = rng.random()
    for label in np.flatnonzero(totals > 1):
        length = min(int(_share_of(totals[label], share)), totals[label] - 1)
        start = int(place * (totals[label] - length + 1))
        held[np.flatnonzero(labels == label)[start : start + length]] = True
    return held
