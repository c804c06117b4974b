"""The result of a map: a value of any measure at each place of any space, and its test across subjects."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dt_core.planning.plan import Plan
from dt_core.planning.subanalysis import SubAnalysis
from dt_core.results.comparison import PairedScores, paired_scores_of
from dt_core.results.result import Result
from dt_core.results.summary import Score
from dt_core.seeds import generator
from dt_core.spaces.base import Space
from dt_core.stats.clusters import ClusterTest, cluster_test, smoothed
from dt_core.stats.inference import shared_training
from dt_core.stats.scoring import goodness

_WELL_COVERED = 0.9


@dataclass(frozen=True, eq=False)
class PlaceMap:
    columns: dict[str, str]  # what it is a map of
    loop: SubAnalysis
    labels: pd.DataFrame
    positions: np.ndarray | None
    values: np.ndarray
    p: np.ndarray
    test: ClusterTest | None = None


class MapResult[P: Plan](Result[P]):
    """Its summary is of the mean over places, which unlike the peak can be set against chance."""

    @cached_property
    @abstractmethod
    def _own_maps(self) -> list[tuple[Score, PlaceMap]]:
        """One for each row of the summary."""

    @property
    def _space(self) -> Space:
        assert self._plan.space
        return self._plan.space

    @cached_property
    def paired_scores(self) -> PairedScores:
        return paired_scores_of(self._plan, [], self._scores)

    @cached_property
    def map(self) -> pd.DataFrame:
        return _table_of(self.maps)

    def _for_report(self, name: str) -> pd.DataFrame | None:
        """Of many searchlights, it shows only the group's, or the first few."""
        if name != "map" or not self._space.is_image:
            return super()._for_report(name)
        return _table_of(self.maps[len(self._own_maps) :] or self.maps[:4])

    @cached_property
    def clusters(self) -> pd.DataFrame:
        rows = [row for each in self.maps if each.test for row in self._cluster_rows(each, each.test)]
        first = self.maps[0]
        places = [f"{kind}_{name}" for name in first.labels for kind in ("peak", "min", "max")]
        names = [*first.columns, "cluster", "size", "mass", "p", "significant", "peak_value", "peak_t"]
        if "contrast" in first.columns:
            names.insert(names.index("significant"), "p_contrasts")
        return pd.DataFrame(rows, columns=names + (places if first.positions is not None else list(first.labels)))

    @cached_property
    def maps(self) -> list[PlaceMap]:
        """Each loop value's, then the group's."""
        gathered = defaultdict(list)
        for score, own in self._own_maps:
            gathered[tuple((own.columns | {"loop": score.view.group}).items())].append((score, own))
        tested = self._plan.settings.get("group_test") is not None
        groups = [
            self._group_map(dict(key), members) for key, members in gathered.items() if tested and len(members) > 1
        ]
        return [own for _, own in self._own_maps] + groups

    @cached_property
    def _scores(self) -> list[Score]:
        return [score for score, _ in self._own_maps]

    def _coverage_warnings(self) -> Iterator[str]:
        """A group map has only the places that every subject has, so one small mask can take an effect away."""
        for group in self.maps[len(self._own_maps) :]:
            tags = [key for key in group.columns if key != "loop"]
            sizes = {
                own.columns["loop"]: np.count_nonzero(~np.isnan(own.values))
                for _, own in self._own_maps
                if all(own.columns[key] == group.columns[key] for key in tags)
            }
            if len(group.values) < _WELL_COVERED * (usual := np.median(list(sizes.values()))):
                yield (
                    f"The group map covers only the {len(group.values):,} places that all have in common, of about "
                    f"{usual:,.0f} each. An effect elsewhere is missed. "
                    f"The smallest mask is that of {min(sizes, key=sizes.__getitem__)}."
                )

    @cached_property
    def warnings(self) -> list[str]:
        return [*super().warnings, *dict.fromkeys(self._coverage_warnings())]

    def _group_map(self, columns: dict[str, str], members: list[tuple[Score, PlaceMap]]) -> PlaceMap:
        """Of the places where every subject has a value."""
        first, options = members[0][1], self._plan.settings["group_test"]
        keys = [self._space.matching_keys(own.labels, own.positions, own.loop.part.layout) for _, own in members]
        by_member = [pd.Series(own.values, index) for (_, own), index in zip(members, keys, strict=True)]
        table = pd.concat(by_member, axis=1).reindex(keys[0])
        shared = table.notna().all(axis=1).to_numpy()
        values, positions = table.to_numpy()[shared].T, None if first.positions is None else first.positions[shared]
        if options["smooth_mm"] and shared.any():
            values = smoothed(
                values, np.asarray(positions), np.asarray(first.loop.part.layout.axes.affine), options["smooth_mm"]
            )
        test = None
        if shared.any() and self._plan.has_group_test:
            gains = goodness(members[0][0].metric, values - np.array([[score.chance] for score, _ in members]))
            overlap = shared_training(len(gains)) if self._plan.shares_training else 0.0
            rng = generator(self._plan.settings["seed"], "cluster test")
            how = {key: options[key] for key in ("method", "alpha") if key in options}
            test = cluster_test(
                gains, positions, options["cluster_p"], options["permutations"], rng, test_to_train=overlap, **how
            )
        labels, p = first.labels[shared].reset_index(drop=True), test.place_p if test else np.full(shared.sum(), np.nan)
        return PlaceMap(columns, first.loop, labels, positions, values.mean(axis=0), p, test)

    def _cluster_rows(self, group: PlaceMap, test: ClusterTest) -> Iterator[dict[str, Any]]:
        n_contrasts = len({loop.contrast for loop in self._plan.loops})
        members = pd.Series(test.cluster).groupby(test.cluster).indices
        for rank, number in enumerate(np.argsort(-test.mass, kind="stable"), start=1):
            inside = members[number]
            peak, p = inside[goodness(self._plan.metrics[0], group.values[inside]).argmax()], test.p[number]
            row = group.columns | {"cluster": rank, "size": len(inside), "mass": test.mass[number], "p": p}
            corrected = min(1.0, p * n_contrasts)
            row |= {
                "p_contrasts": corrected,
                "significant": int(corrected <= self._plan.settings["group_test"]["alpha"]),
            }
            row |= {"peak_value": group.values[peak], "peak_t": test.t[peak]}
            for name, column in group.labels.items():
                places = column.to_numpy()
                row |= {name: places[peak], f"peak_{name}": places[peak]}
                if group.positions is not None:
                    row |= {f"min_{name}": places[inside].min(), f"max_{name}": places[inside].max()}
            yield row


def _table_of(maps: list[PlaceMap]) -> pd.DataFrame:
    tables = [pd.DataFrame(each.columns | dict(each.labels) | {"value": each.values, "p": each.p}) for each in maps]
    return pd.concat(tables, ignore_index=True)
