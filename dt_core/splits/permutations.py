"""Relabellings under which nothing but the link between labels and data is broken."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.dataset import complete_column
from dt_core.errors import InputError, listing
from dt_core.names import as_list
from dt_core.seeds import generator
from dt_core.splits.design import Design
from dt_core.splits.evidence import codes_of_pairs, is_constant_within, means_by
from dt_core.splits.roles import Roles
from dt_core.stats.inference import ALPHA

_COUNTLESS, _FEWEST_GROUPS_MOVED = 10**15, 5


@dataclass(frozen=True, eq=False)
class Permuter(ABC):
    requested: int
    seed: tuple[Any, ...]
    description: str

    @property
    @abstractmethod
    def n_labellings(self) -> int:
        """The true one included."""

    @abstractmethod
    def label_sets(self, start: int, stop: int) -> np.ndarray:
        """Permutations × samples. Each depends only on the seed and its own number."""

    @property
    def n_ties(self) -> int:
        """Labellings that only rename the classes, and so score the same. The true one is among them."""
        return 1

    @property
    def smallest_p(self) -> float:
        return max(1 / (self.count + 1), self.n_ties / self.n_labellings)

    @property
    def is_exhaustive(self) -> bool:
        return self.requested >= self.n_labellings - 1

    @property
    def count(self) -> int:
        return min(self.requested, self.n_labellings - 1)

    def spans(self, edges: Iterable[int]) -> list[tuple[int, int]]:
        """Blocks between endless `edges`. The last may run past the number asked for, so that more can reuse it."""
        needed = takewhile(lambda span: span[0] < self.count, pairwise(edges))
        return [(start, min(stop, self.count) if self.is_exhaustive else stop) for start, stop in needed]


@dataclass(frozen=True, eq=False)
class _Swapper(Permuter):
    """Units swap labels within their stratum. They are numbered stratum by stratum, in the samples' order."""

    unit_of_sample: np.ndarray
    unit_labels: np.ndarray
    strata: np.ndarray  # per unit
    series: np.ndarray | None  # per sample, if a unit's labels are a time course; `unit_labels` then number the units

    @cached_property
    def _by_stratum(self) -> list[np.ndarray]:
        return np.split(self.unit_labels, np.flatnonzero(np.diff(self.strata)) + 1)

    @cached_property
    def n_labellings(self) -> int:
        """Counting stops at a number that nobody would ask for."""
        total = 1
        for labels in self._by_stratum:
            total *= _arrangements(np.unique(labels, return_counts=True)[1].tolist())
            if total > _COUNTLESS:
                return _COUNTLESS
        return total

    @cached_property
    def n_ties(self) -> int:
        if self.series is not None or self.unit_labels.dtype.kind == "f" or self.n_labellings == _COUNTLESS:
            return 1
        homes = Counter(self.strata[self.unit_labels == label].tobytes() for label in np.unique(self.unit_labels))
        return math.prod(map(math.factorial, homes.values()))

    def label_sets(self, start: int, stop: int) -> np.ndarray:
        if self.is_exhaustive:
            drawn = np.array([self._enumerated(number) for number in range(start, stop)])
        else:
            rng = generator(*self.seed, "permutations")
            # One stream, with a stretch of it for each permutation.
            rng.bit_generator.advance(start * len(self.strata))  # type: ignore[attr-defined]
            drawn = self.unit_labels[np.argsort(self.strata + rng.random((stop - start, len(self.strata))), axis=1)]
        if self.series is None:
            return drawn[:, self.unit_of_sample]
        # A time course is stretched to its new unit's length. Laid end to end, they would break within units.
        order, sizes = np.argsort(self.unit_of_sample, kind="stable"), np.bincount(self.unit_of_sample)
        firsts, own = np.cumsum(sizes) - sizes, self.unit_of_sample
        progress, source = (np.argsort(order) - firsts[own] + 0.5) / sizes[own], drawn[:, own]
        return self.series[order[firsts[source] + (progress * sizes[source]).astype(int)]]

    def _enumerated(self, number: int) -> np.ndarray:
        """Counts on from the true labelling, with a digit per stratum."""
        rest, parts = number + 1, []
        for labels in self._by_stratum:
            values, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
            ways = _arrangements(counts.tolist())
            rest, digit = divmod(rest, ways)
            parts.append(values[_arrangement((_rank(codes.tolist(), counts.tolist()) + digit) % ways, counts.tolist())])
        return np.concatenate(parts)


@dataclass(frozen=True, eq=False)
class _Shifter(Permuter):
    """Moves the target of an unbroken recording round in time."""

    labels: np.ndarray
    strata: np.ndarray  # per sample: its recording
    order: np.ndarray  # the samples, in time

    @property
    def n_labellings(self) -> int:
        return int(np.bincount(self.strata).min())

    def label_sets(self, start: int, stop: int) -> np.ndarray:
        shifts = 1 + generator(*self.seed, "shifts").permutation(self.n_labellings - 1)[start:stop]
        label_sets = np.empty((len(shifts), len(self.labels)))
        for stratum in range(self.strata.max() + 1):
            rows = self.order[self.strata[self.order] == stratum]
            moved = np.arange(len(rows)) + shifts[:, None] * len(rows) // self.n_labellings
            label_sets[:, rows] = self.labels[rows[moved % len(rows)]]
        return label_sets


def _arrangements(counts: list[int]) -> int:
    ways, placed = 1, 0
    for count in counts:
        placed += count
        ways *= math.comb(placed, count)
        if ways > _COUNTLESS:
            break
    return ways


def _rank(codes: list[int], counts: list[int]) -> int:
    """The sequence's place among all its arrangements, in dictionary order."""
    rank = 0
    for place, code in enumerate(codes):
        rank += _arrangements(counts) * sum(counts[:code]) // (len(codes) - place)
        counts[code] -= 1
    return rank


def _arrangement(rank: int, counts: list[int]) -> list[int]:
    codes = []
    for left in range(sum(counts), 0, -1):
        ways, code = _arrangements(counts), 0
        while rank >= (starting_so := ways * counts[code] // left):
            rank, code = rank - starting_so, code + 1
        codes.append(code)
        counts[code] -= 1
    return codes


def make_permuter(
    design: Design, attributes: pd.DataFrame, roles: Roles, spec: dict[str, Any], seed: tuple[Any, ...]
) -> Permuter:
    """What the job leaves out follows from the design: whole groups, whole blocks, or single samples."""
    labels, unit, is_between = design.labels, spec.get("unit"), False
    if spec.keys() == {"n"} and (permuter := _from_roles(design, attributes, roles, spec["n"], seed)):
        return permuter
    if unit == "group" and design.groups is None:
        raise InputError('"unit": "group" needs "group_by".')
    if unit is None and design.groups is not None and is_constant_within(labels, design.groups):
        unit = "group"
    elif spec.keys() == {"n"} and _lies_between_groups(design, roles):
        unit, is_between = "group", True
    strata, where = _strata(design, attributes, roles, spec.get("within"), moves_groups=unit == "group")
    order, rows = np.argsort(strata, kind="stable"), np.arange(len(labels))
    if unit is None:
        # Without groups, or with one sample from each person, samples are independent and their order means nothing.
        ordered = design.groups is not None and not any(attributes[name].is_unique for name in roles.subjects)
        unit = "block" if ordered and _comes_in_stretches(labels[order], strata[order]) else "sample"
        if ordered and unit == "sample" and not design.target.is_categorical and _drifts(labels[order], strata[order]):
            # Shifting it within each run would put a jump there that the true target lacks: 26% false positives.
            unit = "group"
            strata, where = _strata(design, attributes, roles, spec.get("within"), moves_groups=True)
            if _runs_on_across_groups(labels, np.asarray(design.groups), strata):
                return _Shifter(
                    spec["n"], seed, f"the unbroken target shifted round in time{where}", labels, strata, rows
                )
    units = np.arange(len(labels))
    if unit == "block":
        units[order] = _blocks(labels[order], strata[order])
    elif unit != "sample":
        units = np.asarray(design.groups) if unit == "group" else pd.factorize(complete_column(attributes, unit))[0]
    _, first_rows, units = np.unique(strata * len(labels) + units, return_index=True, return_inverse=True)
    as_series = (
        unit == "group" and (is_between or not design.target.is_categorical) and not is_constant_within(labels, units)
    )
    if not as_series and not is_constant_within(labels, units):
        raise InputError(f"a {unit} has more than one label, so it cannot be moved whole.")
    moved = {"sample": "single samples", "block": f"{len(first_rows)} blocks of adjacent samples"}.get(
        unit, f"whole values of {design.grouped_by if unit == 'group' else unit}"
    )
    description = f"{'time courses' if as_series and not is_between else 'labels'} swapped among {moved}{where}"
    unit_labels, series = (np.arange(len(first_rows)), labels) if as_series else (labels[first_rows], None)
    permuter = _Swapper(spec["n"], seed, description, units, unit_labels, strata[first_rows], series)
    if not permuter.count:
        raise InputError(f'there is only one labelling with {description}. Change "within" or "unit".')
    return permuter


def _lies_between_groups(design: Design, roles: Roles) -> bool:
    """Then shuffling within the groups would leave the effect in every permutation."""
    if design.groups is None or len(design.group_names) < _FEWEST_GROUPS_MOVED or design.order:
        return False
    if design.target.is_categorical:
        return roles.whole is not None
    within = design.labels - means_by(design.labels[:, None], design.groups)[design.groups, 0]
    return bool(within.var() < design.labels.var() / 4) and not _drifts(design.labels, design.groups)


def _from_roles(
    design: Design, attributes: pd.DataFrame, roles: Roles, count: int, seed: tuple[Any, ...]
) -> Permuter | None:
    """For what the data showed to belong together, other than the groups."""
    labels = design.labels

    def swapping(units: np.ndarray, strata: np.ndarray, moved: str) -> Permuter | None:
        if not is_constant_within(labels, units):
            return None
        _, first_rows, units = np.unique(codes_of_pairs(strata, units), return_index=True, return_inverse=True)
        permuter = _Swapper(
            count, seed, f"labels swapped among {moved}", units, labels[first_rows], strata[first_rows], None
        )
        return permuter if permuter.count else None

    for units in filter(None, (roles.new, *roles.recurring)):
        permuter = swapping(units.codes, np.zeros(len(labels), np.intp), f"whole values of {units.name}")
        # A handful of values are conditions of the experiment, and no sample of stimuli.
        if permuter and permuter.n_ties / permuter.n_labellings <= ALPHA:
            return permuter
    if design.order and (design.target.is_categorical or design.groups is None):
        strata, where = _strata(
            replace(design, groups=design.order.stretches), attributes, roles, None, moves_groups=True
        )
        if design.target.is_categorical:
            return swapping(
                design.order.stretches,
                strata,
                f"whole stretches of adjacent samples{where}",
            )
        order = np.argsort(design.order.positions)
        return _Shifter(count, seed, f"the unbroken target shifted round in time{where}", labels, strata, order)
    if roles.inner:
        strata, where = _strata(design, attributes, roles, None, moves_groups=False)
        return swapping(roles.inner.codes, strata, f"whole values of {roles.inner.name}{where}")
    return None


def _strata(
    design: Design, attributes: pd.DataFrame, roles: Roles, within: Any, *, moves_groups: bool
) -> tuple[np.ndarray, str]:
    names = as_list(within)
    if within is None:
        # Labels stay within a subject or session, unless that is what they describe.
        found = [name for units in filter(None, (roles.balanced, *roles.recurring)) for name in units.attributes]
        names = [
            name
            for name in dict.fromkeys([*roles.visits, *found])
            if attributes[name].nunique() > 1
            and (name in roles.visits or attributes[name].notna().all())
            and not is_constant_within(design.labels, codes := pd.factorize(attributes[name], use_na_sentinel=False)[0])
            and (not moves_groups or is_constant_within(codes, np.asarray(design.groups)))
        ]
    columns = [pd.factorize(complete_column(attributes, name))[0] for name in names]
    if within is None and design.groups is not None and not moves_groups:
        columns.append(design.groups)
        names = list(dict.fromkeys([*names, *design.group_by]))
    columns += [mask for direction in design.directions for mask in direction]  # each side keeps its classes
    strata = np.unique(np.column_stack([np.zeros(len(design.labels)), *columns]), axis=0, return_inverse=True)[1]
    return strata.ravel(), f", within each {listing(names)}" if names else ""


def _stretch_lengths(labels: np.ndarray, strata: np.ndarray) -> np.ndarray:
    starts = np.flatnonzero(np.r_[True, (labels[1:] != labels[:-1]) | (strata[1:] != strata[:-1])])
    return np.diff(starts, append=len(labels))


def _comes_in_stretches(labels: np.ndarray, strata: np.ndarray) -> bool:
    """Whether neighbours share a label far more often than in a random order."""
    sizes, lengths = np.bincount(strata), _stretch_lengths(labels, strata)
    cells = pd.DataFrame({"stratum": strata, "label": labels}).value_counts()
    counts, neighbours = cells.to_numpy(), len(labels) - len(sizes)
    expected = (counts * (counts - 1) / sizes[cells.index.get_level_values("stratum")]).sum()
    excess = len(labels) - len(lengths) - expected
    spread = np.sqrt(expected * (1 - expected / max(neighbours, 1)))
    return bool(excess > (2 if np.gcd.reduce(lengths) > 1 else 3) * spread and excess > 0.2 * (neighbours - expected))


def _blocks(labels: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Two blocks of one class in a row make one stretch. When blocks are equally long, they are told apart."""
    lengths = _stretch_lengths(labels, strata)
    common = np.gcd.reduce(lengths)
    return np.arange(len(labels)) // common if common > 1 else np.repeat(np.arange(len(lengths)), lengths)


def _drifts(values: np.ndarray, strata: np.ndarray) -> bool:
    """Whether a continuous target is autocorrelated, which shuffling would destroy."""
    centred = values - (np.bincount(strata, values) / np.bincount(strata))[strata]
    lagged = (centred[1:] * centred[:-1])[strata[1:] == strata[:-1]].sum()
    return bool(lagged > max(0.1, 2.5 / len(values) ** 0.5) * (centred @ centred))


def _runs_on_across_groups(values: np.ndarray, groups: np.ndarray, strata: np.ndarray) -> bool:
    """Whether the groups are pieces of one recording: the target jumps no more between them than within."""
    steps, between = np.diff(values) ** 2, np.diff(groups) != 0
    joins = between & (np.diff(strata) == 0)
    return bool(joins.any() and steps[joins].mean() < np.sqrt(steps[~between].mean() * 2 * values.var()))
