"""Finds, from the data and whatever the attributes are called, what a split must not divide."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from dt_core.data.dataset import column, complete_column
from dt_core.data.parts import Part
from dt_core.errors import DesignError, located
from dt_core.job.rules import named_groups
from dt_core.job.schema import Settings
from dt_core.names import SPAN, WINDOW_END, WINDOW_START, as_list
from dt_core.splits.evidence import (
    Likeness,
    bags_of,
    clustering,
    codes_of_pairs,
    is_constant_within,
    means_by,
    ranks_within,
    whitened,
)
from dt_core.splits.labelled import ALIKE, Labelled
from dt_core.splits.order import find_order
from dt_core.splits.roles import Finding, Roles, Units
from dt_core.splits.windows import are_windows, decided_units, keep_windows_apart

TIME = "time"  # in `test_on_same`
_PREDICTS = 2.9  # z; with the test of likeness, sound designs are almost never touched
_FEWEST_TO_HOLD_OUT, _FEWEST_COMBINED, _MOST_COMBINED, _FEWEST_GRADES = 3, 8, 6, 5
_FEWEST_BY_TARGET, _PLACES = 12, 8
_STIMULI = re.compile("stim|item|image|picture|word|exemplar", re.I)


def find_roles(
    samples: Labelled, roles: Roles, groups: Units | None, settings: Settings, handled: Collection[str] = ()
) -> Roles:
    """`groups` are those that the job keeps apart. `handled` attributes are dealt with by a step."""
    part, accepted = samples.part, as_list(settings.get("test_on_same"))
    with located("analysis.test_on_same"):
        same = [_named(part, name) for name in accepted if name != TIME or name in part.attributes]
    with located("analysis.test_on_new"):
        new = _named(part, settings["test_on_new"]) if "test_on_new" in settings else None
    same = [units for units in same if not new or units.name != new.name]
    settled = [name for units in (*same, new, groups) if units for name in units.attributes]
    with located("analysis.decide_by"):
        decided = decided_units(samples, as_list(settings["decide_by"]), groups) if "decide_by" in settings else None
    if are_windows(part):  # their own rule keeps them apart
        settled += [SPAN, WINDOW_START, WINDOW_END, "epoch"]
    search = _Search(samples, roles, {name.casefold() for name in (*settled, *handled, samples.target.name)})
    roles = replace(
        roles, recurring=tuple(same), new=new, findings=(*roles.findings, *(_limit(units, np.nan) for units in same))
    )
    if groups is None and new:
        roles, groups = replace(roles, whole=new, new=None), new
    if groups is None and decided:
        roles, groups = replace(roles, whole=decided), decided
    independent = (groups is None or "train_on" in settings) and settings.get("group_by", "") is None
    may_regroup = "train_on" not in settings and (groups is None or groups is new)
    roles, groups = search.units(roles, groups, may_regroup=may_regroup, only_warn=independent)
    if groups is None and not independent:
        unbalanced, roles = roles, search.balanced(roles)
        if roles.balanced:  # its offsets may have hidden a leak
            search.nuisance = [roles.balanced.codes]
            found, groups = search.units(unbalanced, None, may_regroup=may_regroup, only_warn=False)
            roles = found if groups else roles
    if groups and "permutations" in settings:
        roles = search.inner(roles, groups)
    if TIME not in accepted:
        only_sides = "train_on" in settings and not named_groups(settings)
        roles = find_order(samples, roles, None if only_sides else groups, only_warn=independent)
        if groups and not (only_sides or roles.recurring or roles.new):
            roles = search.places(roles, groups)
        if are_windows(part):
            roles = keep_windows_apart(samples, roles, None if only_sides else groups, only_warn=independent)
    if decided:
        is_inner = groups is not None and not is_constant_within(samples.labels, groups.codes)
        roles = replace(roles, decided=decided, inner=roles.inner or (decided if is_inner else None))
    return roles


def leaking_units(samples: Labelled, units: Units, groups: Units) -> bool:
    """Whether the units, which lie in several groups, give away the label."""
    return bool(_Search(samples, Roles(), set()).leak(units, groups))


def _named(part: Part, name: str) -> Units:
    values = complete_column(part.attributes, name)
    return Units((str(values.name),), pd.factorize(values)[0])


def _limit(units: Units, z: float) -> Finding:
    return Finding(
        f"The same {units.count} values of {units.name} are in training and test, and they predict the target",
        z,
        f'The score holds for these values only. To test on new ones, add "test_on_new": {_as_json(units)}.',
        is_warning=True,
    )


def _as_json(units: Units) -> str:
    return json.dumps(units.attributes[0] if len(units.attributes) == 1 else units.attributes, ensure_ascii=False)


class _Search:
    def __init__(self, samples: Labelled, roles: Roles, settled: set[str]) -> None:
        self._samples, self._hints, self._settled = samples, roles, settled
        self._attributes, self._labels = samples.part.attributes, samples.labels
        self.nuisance: list[np.ndarray] = []  # codes whose offsets are taken out first

    @cached_property
    def _single(self) -> list[Units]:
        found = []
        for name in self._attributes.columns:
            if name.casefold() not in self._settled:
                codes = pd.factorize(self._attributes[name])[0]
                if (missing := codes < 0).any():  # each stretch with no value, such as a rest, is a unit of its own
                    starts = missing & ~np.r_[False, missing[:-1]]
                    codes = np.where(missing, codes.max() + np.cumsum(starts), codes)
                found.append(Units((name,), codes))
        return list(filter(self._could_matter, [*found, *self._by_target()]))

    def _by_target(self) -> Iterator[Units]:
        """Irregular values that each come many times belong to animals or people, even if no attribute names those."""
        if self._samples.target.is_categorical:
            return
        values, codes = np.unique(self._labels, return_inverse=True)
        if (
            _FEWEST_BY_TARGET <= len(values) <= len(codes) / 2
            and len(np.unique(np.diff(values).round(6))) > len(values) / 2
        ):
            name = str(column(self._attributes, self._samples.target.name).name)
            if not any(
                is_constant_within(self._labels, pd.factorize(own, use_na_sentinel=False)[0])
                and own.nunique() <= len(codes) / 2
                for key, own in self._attributes.items()
                if key != name
            ):
                yield Units((name,), codes)

    def _combined(self) -> Iterator[Units]:
        """Scan 1 of one animal is not scan 1 of another. Those that are contiguous are found as neighbours in time."""
        few = sorted(self._single, key=lambda units: units.count)[:_MOST_COMBINED]
        for first, second in combinations(few, 2):
            if 2 * max(first.count, second.count) <= len(self._labels) / 2:
                both = Units(first.attributes + second.attributes, codes_of_pairs(first.codes, second.codes))
                if (
                    max(first.count, second.count, _FEWEST_COMBINED - 1) < both.count <= len(self._labels) / 2
                    and not both.is_contiguous
                ):
                    yield both

    def _could_matter(self, units: Units) -> bool:
        restates_label = self._samples.target.is_categorical and is_constant_within(units.codes, self._labels)
        return 1 < units.count < len(self._labels) and not restates_label

    def units(
        self, roles: Roles, groups: Units | None, *, may_regroup: bool, only_warn: bool
    ) -> tuple[Roles, Units | None]:
        """Settles the strongest leak, and then looks for any that is left."""
        candidates = [*self._single, *(self._combined() if groups is None else ())]
        while leaks := [(units, z) for units in candidates if (z := self.leak(units, groups))]:
            units, z = max(leaks, key=lambda leak: (self._were_recorded_together(leak[0]), leak[1]))
            candidates = [other for other in candidates if other is not units]
            evidence = f"Samples with the same {units.name} are alike, and it predicts {self._samples.target.name}"
            fixes_label = is_constant_within(self._labels, units.codes)
            holds_groups = groups is None or is_constant_within(units.codes, groups.codes)
            if only_warn:
                advice = (
                    f'Splits divide it, so the score is inflated. Change "group_by" from null to {_as_json(units)}.'
                )
                return roles.noting(Finding(evidence, z, advice, is_warning=True)), None
            if may_regroup and holds_groups and self._can_be_held_out(units):
                finding = Finding(evidence, z, f"Splits keep each {units.name} whole.")
                limits = tuple(each for each in roles.findings if each.is_warning)
                roles, groups = replace(roles, whole=units, findings=(*limits, finding)), units
            elif fixes_label and not holds_groups and not self._were_recorded_together(units):
                roles = replace(roles, recurring=(*roles.recurring, units)).noting(_limit(units, z))
                candidates = [other for other in candidates if not is_constant_within(other.codes, units.codes)]
            else:
                raise self._refusal(f"{evidence} (z = {z:.1f})", units, fixes_label=fixes_label)
        return roles, groups

    def _refusal(self, evidence: str, units: Units, *, fixes_label: bool) -> DesignError:
        name = _as_json(units)
        removal = "" if fixes_label else f' If it is a confound, add the step "remove_confounds" or "match" for {name}.'
        return DesignError(
            f"analysis.group_by: {evidence}, so a model could score by recognising it. To test on other values of it, "
            f'use "group_by": {name}.{removal} To accept a score that holds for these values only, '
            f'add "test_on_same": {name}.'
        )

    def _can_be_held_out(self, units: Units) -> bool:
        strata = self._samples.target.strata(self._labels)
        homes = np.bincount(strata[np.unique(codes_of_pairs(strata, units.codes), return_index=True)[1]])
        return units.count >= _FEWEST_TO_HOLD_OUT and int(homes[homes > 0].min()) > 1

    def _were_recorded_together(self, units: Units) -> bool:
        """An animal's samples are, while a stimulus comes back again and again."""
        if _STIMULI.search(units.name):
            return False
        in_path = any(f"{name}=" in self._samples.part.files.names[0] for name in units.attributes)
        return in_path or units.name in self._hints.groupings or units.is_contiguous

    def leak(self, units: Units, groups: Units | None) -> float:
        """How alike a unit's samples in different groups are, if they also share their labels; or else 0."""
        if groups is None:
            cells, unit_of_cell, labels = np.arange(len(self._labels)), units.codes, self._samples.whitened
        else:
            cells = codes_of_pairs(units.codes, groups.codes)
            if cells.max() + 1 == units.count:
                return 0.0
            unit_of_cell = np.empty(cells.max() + 1, np.intp)
            unit_of_cell[cells] = units.codes
            labels = whitened(means_by(self._samples.columns, cells))
        if clustering(labels, unit_of_cell) < _PREDICTS:
            return 0.0
        # A group's own offset would hide that of the units, if it has several.
        is_crossed = groups is not None and groups.count <= min(len(unit_of_cell), 256) / 4
        return self._likeness(units, cells, unit_of_cell, [groups.codes] if groups and is_crossed else [])

    def _likeness(self, units: Units, cells: np.ndarray, unit_of_cell: np.ndarray, others: list[np.ndarray]) -> float:
        bags, unit_of_bag = bags_of(cells, unit_of_cell, self._samples.units_by_preference(units.codes))
        likeness = Likeness(
            self._samples.part.matrix(), bags, [self._labels, *others, *self.nuisance, *self._grades(units)]
        )
        z = likeness.of((unit_of_bag[:, None] == unit_of_bag).astype(float))
        return z if z > ALIKE else 0.0

    def _grades(self, units: Units) -> list[np.ndarray]:
        """Equal ages or reaction times are no unit, even if the features follow them smoothly."""
        if len(units.attributes) != 1:
            return []
        values = self._attributes[units.attributes[0]]
        if units.count < _FEWEST_GRADES or values.dtype.kind not in "iuf":
            return []
        centred = (values - values.mean()).fillna(0).to_numpy(float)
        return [centred, centred**2] if units.count >= 2 * _FEWEST_GRADES else [centred]

    def balanced(self, roles: Roles) -> Roles:
        """What a random test set takes from such a unit, its training set lacks, which scores below chance."""
        found = []
        for units in self._single:
            if clustering(self._samples.whitened, units.codes) < -_PREDICTS or self._has_same_mix(units):
                found.append((self._likeness(units, np.arange(len(self._labels)), units.codes, []), units))
        if not any(z for z, _ in found):
            return roles
        z, units = max(found, key=lambda each: each[0])
        finding = Finding(
            f"Samples with the same {units.name} are alike, and each has the same mix of classes",
            z,
            f"Every fold keeps that mix, and labels are permuted within each {units.name}.",
        )
        return replace(roles, balanced=units).noting(finding)

    def _has_same_mix(self, units: Units) -> bool:
        """With only a few units, even a perfect balance is no surprise to the test."""
        return bool(np.abs(means_by(self._samples.whitened, units.codes)).max(initial=0) < 1e-9)

    def places(self, roles: Roles, groups: Units) -> Roles:
        """If every run has its classes in one order, whatever changes in the course of a run can be decoded."""
        sizes = np.bincount(groups.codes)
        if sizes.min() < _PLACES or is_constant_within(self._labels, groups.codes):
            return roles
        places = ranks_within(groups.codes) * _PLACES // sizes[groups.codes]
        if z := self.leak(Units((), places), groups):
            evidence = (
                f"{self._samples.target.name} comes in much the same order in each {groups.name}, and samples at the "
                "same point are alike"
            )
            advice = "Any drift that they share could be decoded. Only a varied order can rule that out."
            return roles.noting(Finding(evidence, z, advice, is_warning=True))
        return roles

    def inner(self, roles: Roles, groups: Units) -> Roles:
        """Those that are adjacent are found by the permutations themselves, as blocks."""
        for units in self._single:
            cells = Units(units.attributes, codes_of_pairs(groups.codes, units.codes))
            if cells.is_contiguous or not is_constant_within(self._labels, cells.codes):
                continue
            if is_constant_within(self._labels, groups.codes) or cells.count > len(self._labels) / 1.5:
                continue
            if z := self._likeness(cells, np.arange(len(self._labels)), cells.codes, [groups.codes]):
                evidence = f"Within a {groups.name}, samples with the same {units.name} are alike, and have one label"
                return replace(roles, inner=cells).noting(Finding(evidence, z, "Permutations move them together."))
        return roles
