"""Cross-validation schemes. They see labels and groups, and give only indices.

Everything is drawn over units: groups, or single samples when there are no groups. Units that each hold
one class are drawn class by class.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dt_core.errors import InputError
from dt_core.seeds import generator
from dt_core.splits.design import Design
from dt_core.splits.evidence import ranks_within
from dt_core.splits.roles import Order

NO_ROWS = np.empty(0, np.intp)
DIRECTIONS = ("forward", "backward")
_ATTEMPTS, _MOST_HELD = 20, 2**23
_INNER_FOLDS = 5

Sides = tuple[str, np.ndarray, np.ndarray]  # a direction, and masks of what may be trained on and what is tested


@dataclass(frozen=True)
class Scheme:
    kind: str  # "random", "kfold", "leave_one_group_out", "cross_decode" (by group) or "fixed" (one split a direction)
    folds: int = 0
    test_share: float = 0.0  # of all samples, for "random"
    validation_share: float = 0.0  # of all samples for "random"; otherwise of the training samples
    is_kept: bool = False  # by permutations, which then move labels only within a fold

    @property
    def depends_on_labels(self) -> bool:
        return not self.is_kept and (self.kind in ("random", "kfold") or self.validation_share > 0)


@dataclass(frozen=True, eq=False)
class Split:
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    held_out: str = ""  # the groups tested on
    direction: str = ""


def draw_splits(scheme: Scheme, design: Design, rng: np.random.Generator) -> Sequence[Split]:
    """One iteration's splits. Test sets come first, so they are the same for every model."""
    is_plain = not (design.directions or design.order or design.new is not None)
    if scheme.kind == "leave_one_group_out" and is_plain and len(design.group_names) * len(design.labels) > _MOST_HELD:
        return _EachGroupOut(design, scheme.validation_share, int(rng.integers(2**31)))
    share = scheme.validation_share / (1 - scheme.test_share)
    splits = []
    sides = list(_sides(scheme, design, rng))
    for direction, is_train, is_test in sides if design.new is None else _with_new_values(sides, design, rng):
        test = np.flatnonzero(is_test)
        if design.order:
            is_train = is_train & ~design.order.near(test)
        groups = [] if design.groups is None else [design.group_names[g] for g in np.unique(design.groups[test])]
        splits.append(
            Split(*hold_out(design, np.flatnonzero(is_train), share, rng), test, ", ".join(groups), direction)
        )
    return splits


class _EachGroupOut(Sequence[Split]):
    """Each split is made when it is asked for, since all together would take groups × samples of memory."""

    def __init__(self, design: Design, validation_share: float, seed: int) -> None:
        self._design, self._share, self._seed = design, validation_share, seed

    def __len__(self) -> int:
        return len(self._design.group_names)

    def __getitem__(self, group: Any) -> Any:
        group = range(len(self))[group]
        name, is_test = self._design.group_names[group], self._design.groups == group
        sides = hold_out(self._design, np.flatnonzero(~is_test), self._share, generator(self._seed, group))
        return Split(*sides, np.flatnonzero(is_test), name)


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
    balanced = None if design.balanced is None else design.balanced[rows]
    inner = Design(
        design.labels[rows], design.target, groups, order=design.order and design.order.take(rows), balanced=balanced
    )
    splits = []
    for is_test in _test_masks(Scheme("kfold", min(_INNER_FOLDS, n_units)), inner, rng):
        is_apart = ~(inner.order.near(np.flatnonzero(is_test)) if inner.order else is_test)
        train, validation = hold_out(design, rows[is_apart], validation_share, rng)
        if len(np.unique(design.strata[train])) == design.target.n_outputs:
            splits.append(Split(train, validation, rows[is_test]))
    if not splits:
        raise InputError("a training set is too small to be split again with every class on both sides.")
    return splits


def _sides(scheme: Scheme, design: Design, rng: np.random.Generator) -> Iterator[Sides]:
    if not design.directions:
        yield from (("", ~is_test, is_test) for is_test in _test_masks(scheme, design, rng))
    for name, (train, test) in zip(DIRECTIONS if len(design.directions) > 1 else [""], design.directions, strict=False):
        if scheme.kind == "fixed" and design.order and _changes(test, design.order) > 2 * _INNER_FOLDS:
            folds = _contiguous_folds(design.order.stretches, _INNER_FOLDS)  # the sides are mixed in time
            yield from ((name, train & ~fold, test & fold) for fold in folds if (test & fold).any())
        elif scheme.kind == "fixed":
            yield name, train, test
        else:
            groups = np.asarray(design.groups)
            yield from (
                (name, train & (groups != group), test & (groups == group)) for group in np.unique(groups[test])
            )


def _changes(mask: np.ndarray, order: Order) -> int:
    return int(np.count_nonzero(np.diff(mask[np.argsort(order.positions, kind="stable")])))


def _with_new_values(sides: list[Sides], design: Design, rng: np.random.Generator) -> list[Sides]:
    """Each split again for each fold of the recurring values, so that every sample is still tested once."""
    by_value = Design(design.labels, design.target, design.new)
    fewest = np.bincount(_units(by_value, np.arange(len(design.labels)))[1]).min()
    folds = _test_masks(Scheme("kfold", int(np.clip(fewest, 2, _INNER_FOLDS))), by_value, rng)
    return [(name, train & ~fold, test & fold) for name, train, test in sides for fold in folds if (test & fold).any()]


def _test_masks(scheme: Scheme, design: Design, rng: np.random.Generator) -> list[np.ndarray]:
    if scheme.kind == "leave_one_group_out":
        return [np.asarray(design.groups) == group for group in range(len(design.group_names))]
    rows = np.arange(len(design.strata))
    if design.order:
        if scheme.kind == "kfold":
            return _contiguous_folds(design.order.stretches, scheme.folds)
        return [_contiguous_share(design, rows, scheme.test_share, rng)]
    units, strata = _units(design, rows)
    if design.balanced is not None:
        return _dealt_by_unit(scheme, strata, design.balanced, rng)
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
    if design.order:
        held = _contiguous_share(design, rows, share, rng)
        train = rows[~design.order.near(rows[held])[rows]]
        has_every_class = len(np.unique(design.strata[train])) == len(np.unique(design.strata[rows]))
        return train if has_every_class else rows[~held], rows[held]
    units, strata = _units(design, rows)
    sizes = np.bincount(strata)
    if design.groups is not None and sizes.min() < 2:
        held = _stretch(design.strata[rows], share, rng)
    else:
        counts = np.minimum(_share_of(sizes, share), sizes - 1)
        held = _draw_units(design.strata[rows], units, strata, counts, rng)
    return rows[~held], rows[held]


def _contiguous_folds(stretches: np.ndarray, n_folds: int) -> list[np.ndarray]:
    sizes = np.bincount(stretches)
    folds = ((np.cumsum(sizes) - sizes / 2) * n_folds / len(stretches)).astype(np.intp)[stretches]
    return [folds == fold for fold in np.unique(folds)]


def _contiguous_share(design: Design, rows: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of adjacent stretches, with every class inside and outside them."""
    assert design.order
    stretches, labels = (
        np.unique(each[rows], return_inverse=True)[1] for each in (design.order.stretches, design.strata)
    )
    totals = np.zeros((stretches.max() + 2, labels.max() + 1), np.intp)
    np.add.at(totals, (stretches + 1, labels), 1)
    totals = totals.cumsum(axis=0)
    for start in rng.permutation(stretches.max() + 1)[:_ATTEMPTS]:
        inside = totals[start + 1 :] - totals[start]
        fits = (inside.sum(axis=1) >= share * len(rows)) & ((inside > 0) & (inside < totals[-1])).all(axis=1)
        if fits.any():
            return (stretches >= start) & (stretches <= start + fits.argmax())
    return _stretch(labels, share, rng)


def _dealt_by_unit(scheme: Scheme, strata: np.ndarray, units: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Every class is dealt out through the units in the same order, so each test set has each unit's own mix."""
    order = np.lexsort((rng.random(len(units)), rng.permutation(units.max() + 1)[units]))
    ranks = np.empty(len(units), np.intp)
    ranks[order] = ranks_within(strata[order])
    if scheme.kind == "kfold":
        return [ranks % scheme.folds == fold for fold in range(scheme.folds)]
    sizes, start = np.bincount(strata), rng.random()
    rate = (_share_of(sizes.min(keepdims=True), scheme.test_share) / sizes)[strata]
    return [np.floor((ranks + 1) * rate + start) > np.floor(ranks * rate + start)]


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
