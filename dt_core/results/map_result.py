"""The result of a map: a value at each place, tested within subjects and across them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.maps.clusters import ClusterTest, cluster_test, smoothed
from dt_core.maps.places import value_places
from dt_core.planning.plan import Loop, Plan
from dt_core.results.result import Result
from dt_core.results.summary import Score, by_loop
from dt_core.seeds import generator
from dt_core.stats.inference import maximum_statistic_p
from dt_core.stats.metrics import mean_where_defined, ratio
from dt_core.stats.scoring import MEAN_OF_DIRECTIONS, chance_level, goodness
from dt_core.tasks.fits import PatternRecord
from dt_core.tasks.maps import MapNullRecord, MapRecord


@dataclass(frozen=True, eq=False)
class PlaceMap:
    columns: dict[str, str]  # what it is a map of
    loop: Loop
    labels: pd.DataFrame
    positions: np.ndarray | None
    values: np.ndarray
    p: np.ndarray
    test: ClusterTest | None = None


class MapResult(Result):
    """Its summary is of the mean over places, which unlike the peak can be set against chance."""

    def __init__(
        self, plan: Plan, records: Sequence[Any], inputs: Sequence[Path], patterns: Callable[[], list[PatternRecord]]
    ) -> None:
        super().__init__(plan, records, inputs, patterns)
        self._blocks = [record for record in records if isinstance(record, MapRecord)]
        self._null_blocks = [record for record in records if isinstance(record, MapNullRecord)]

    @cached_property
    def warnings(self) -> list[str]:
        records: list[MapRecord | MapNullRecord] = [*self._blocks, *self._null_blocks]
        return [f"At some places: {warning}" for warning in sum((Counter(r.warnings) for r in records), Counter[str]())]

    @cached_property
    def map(self) -> pd.DataFrame:
        return _table_of(self.maps)

    def _for_report(self, name: str) -> pd.DataFrame | None:
        """Of many searchlights, it shows only the group's, or the first few."""
        if name != "map" or "x" not in self.maps[0].labels:
            return super()._for_report(name)
        return _table_of(self.maps[len(self._own_maps) :] or self.maps[:4])

    @cached_property
    def clusters(self) -> pd.DataFrame:
        rows = [row for each in self.maps if each.test for row in self._cluster_rows(each, each.test)]
        first = self.maps[0]
        places = [f"{kind}_{name}" for name in first.labels for kind in ("peak", "min", "max")]
        names = [*first.columns, "cluster", "size", "mass", "p", "significant", "peak_value", "peak_t"]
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

    @cached_property
    def _own_maps(self) -> list[tuple[Score, PlaceMap]]:
        plan, metric, pairs = self._plan, self._plan.metrics[0], []
        for (loop, blocks), (_, nulls) in zip(
            by_loop(plan, self._blocks), by_loop(plan, self._null_blocks), strict=True
        ):
            assert loop.places is not None
            labels, positions = value_places(loop.places, generalises=plan.generalises)
            values = np.concatenate([block.values for block in blocks], axis=1)
            best, means = _null_summaries(loop, nulls)
            for number, view in enumerate(loop.views):
                splits = [
                    s for folds in loop.splits for s in folds if view.direction in (s.direction, MEAN_OF_DIRECTIONS)
                ]
                rows = np.concatenate([split.test[view.mask[split.test]] for split in splits])
                chance = chance_level(metric, loop.design.labels[rows], len(loop.design.classes))
                mean = float(mean_where_defined(values[number]))
                score = Score(loop, view, metric, mean, chance, len(np.unique(rows)), means[number])
                p = maximum_statistic_p(goodness(metric, values[number]), best[number])
                columns = loop.columns(view.name, view.direction)
                pairs.append((score, PlaceMap(columns, loop, labels, positions, values[number], p)))
        return pairs

    def _group_map(self, columns: dict[str, str], members: list[tuple[Score, PlaceMap]]) -> PlaceMap:
        """Of the places where every subject has a value."""
        first, options = members[0][1], self._plan.settings["group_test"]
        table = pd.concat([pd.Series(own.values, _keys(own)) for _, own in members], axis=1).reindex(_keys(first))
        shared = table.notna().all(axis=1).to_numpy()
        values, positions = table.to_numpy()[shared].T, None if first.positions is None else first.positions[shared]
        if options["smooth_mm"] and shared.any():
            values = smoothed(
                values, np.asarray(positions), np.asarray(first.loop.part.layout.axes.affine), options["smooth_mm"]
            )
        test = None
        if shared.any() and self._plan.has_independent_loops:
            gains = goodness(members[0][0].metric, values - np.array([[score.chance] for score, _ in members]))
            rng = generator(self._plan.settings["seed"], "cluster test")
            test = cluster_test(gains, positions, options["cluster_p"], options["permutations"], rng)
        labels, p = first.labels[shared].reset_index(drop=True), test.place_p if test else np.full(shared.sum(), np.nan)
        return PlaceMap(columns, first.loop, labels, positions, values.mean(axis=0), p, test)

    def _cluster_rows(self, group: PlaceMap, test: ClusterTest) -> Iterator[dict[str, Any]]:
        members = pd.Series(test.cluster).groupby(test.cluster).indices
        for rank, number in enumerate(np.argsort(-test.mass, kind="stable"), start=1):
            inside = members[number]
            peak, p = inside[goodness(self._plan.metrics[0], group.values[inside]).argmax()], test.p[number]
            row = group.columns | {"cluster": rank, "size": len(inside), "mass": test.mass[number], "p": p}
            row |= {"significant": int(p <= self._plan.settings["group_test"]["alpha"])}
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


def _keys(own: PlaceMap) -> pd.Index:
    if "x" in own.labels:
        return pd.Index(np.ravel_multi_index(tuple(np.asarray(own.positions).T), own.loop.part.layout.axes.grid or ()))
    return pd.MultiIndex.from_frame(own.labels.round(6))


def _null_summaries(loop: Loop, records: list[MapNullRecord]) -> tuple[np.ndarray, np.ndarray]:
    """Views × permutations: the best value in each permuted map, and its mean."""
    width = max((record.first + record.best.shape[1] for record in records), default=0)
    best, (total, count) = np.full((len(loop.views), width), np.nan), np.zeros((2, len(loop.views), width))
    for record in records:
        span = np.s_[:, record.first : record.first + record.best.shape[1]]
        best[span] = np.fmax(best[span], record.best)
        total[span] += record.total
        count[span] += record.count
    wanted = loop.permuter.count if loop.permuter else 0
    return best[:, :wanted], ratio(total, count)[:, :wanted]
