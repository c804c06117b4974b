"""An encoding model's tables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from dt_core.data.dataset import column
from dt_core.methods.encoding.plan import EncodingPlan
from dt_core.methods.encoding.report import EncodingReport
from dt_core.methods.encoding.rivals import JOINT, without
from dt_core.methods.encoding.subanalysis import EncodingSubAnalysis
from dt_core.methods.encoding.tasks import EncodingRecord
from dt_core.names import as_list
from dt_core.results.comparison import PairedScores, paired_scores_of
from dt_core.results.maps import MapResult, PlaceMap
from dt_core.results.result import Result
from dt_core.results.summary import Score, by_loop
from dt_core.spaces.features import place_columns
from dt_core.stats.inference import holm, maximum_statistic_p, t_test
from dt_core.stats.metrics import mean_where_defined
from dt_core.stats.scoring import View
from dt_core.stimuli.description import UNTRAINED

_METRICS = ("r2", "pearson_r")


def _joined(records: list[EncodingRecord], field: str) -> np.ndarray:
    return np.concatenate([getattr(record, field) for record in records], axis=-1)


class _EncodingResult(Result[EncodingPlan]):
    report_type = EncodingReport

    def _warnings(self) -> list[str]:
        return []

    @property
    def _by_loop(self) -> Iterator[tuple[EncodingSubAnalysis, list[EncodingRecord]]]:
        return by_loop(self._plan, self._of_type(EncodingRecord))

    def _score(
        self, loop: EncodingSubAnalysis, view: View, metric: str, records: list[EncodingRecord], model: int
    ) -> Score:
        """The mean over the targets."""
        values = _joined(records, metric)[model]
        totals = np.sum([record.totals[_METRICS.index(metric), model] for record in records], axis=0)
        count = sum(len(split.test) for split in loop.splits[0])
        return Score(
            loop,
            view,
            metric,
            float(mean_where_defined(values)),
            0.0,
            count,
            totals / max(1, np.isfinite(values).sum()),
        )

    @cached_property
    def paired_scores(self) -> PairedScores:
        return paired_scores_of(self._plan, [], self._scores)


class BackwardResult(_EncodingResult):
    @cached_property
    def _scores(self) -> list[Score]:
        return [
            self._score(loop, view, metric, [record], 0)
            for loop, records in self._by_loop
            for view, record in zip(loop.views, records, strict=True)
            for metric in self._plan.metrics
        ]

    @cached_property
    def reconstruction(self) -> pd.DataFrame:
        """For a circular basis: the mean predicted response of its channels, by their offset from the true angle."""
        tables = []
        for loop, records in self._by_loop:
            for view, record in zip(loop.views, records, strict=True):
                if period := (source := self._plan.model["features"].get(view.features, {})).get("period"):
                    angles, count = (
                        column(loop.part.attributes, as_list(source["attributes"])[0]).to_numpy(float),
                        record.predicted.shape[1],
                    )
                    steps = (
                        np.arange(count) - np.rint(angles * count / period)[:, None] + count // 2
                    ) % count - count // 2
                    means = (
                        pd.Series(record.predicted.ravel(), dtype=float).groupby(steps.ravel() * period / count).mean()
                    )
                    tables.append(
                        pd.DataFrame(loop.columns_of(view) | {"offset": means.index, "response": means.to_numpy()})
                    )
        return pd.concat(tables, ignore_index=True).rename(columns={"response": "value"})


class EncodingResult(MapResult[EncodingPlan], _EncodingResult):
    @cached_property
    def _own_maps(self) -> list[tuple[Score, PlaceMap]]:
        metric, pairs = self._plan.metrics[0], []
        for loop, records in self._by_loop:
            assert loop.places
            values, correlations, models = (
                _joined(records, metric),
                _joined(records, "pearson_r"),
                list(loop.rivals.models()),
            )
            best, unique = np.fmax.reduce([record.best for record in records]), _unique_variance(loop, records)
            for view in loop.views:
                if view.features in models:
                    model = models.index(view.features)
                    score, own = self._score(loop, view, metric, records, model), values[model]
                    p = maximum_statistic_p(correlations[model], best[model])
                else:
                    own, p = unique[view.features], np.full(values.shape[1], np.nan)
                    score = replace(score, view=view, value=float(mean_where_defined(own)), null=np.empty(0))
                pairs.append(
                    (score, PlaceMap(loop.columns_of(view), loop, loop.places.labels, loop.places.positions, own, p))
                )
        return pairs

    @cached_property
    def _scores(self) -> list[Score]:
        return [
            self._score(loop, view, metric, records, list(loop.rivals.models()).index(view.features))
            for loop, records in self._by_loop
            for view in loop.views[: len(loop.rivals.shown())]
            for metric in self._plan.metrics
        ]

    @cached_property
    def variance(self) -> pd.DataFrame:
        """Each description's mean R² alone, the part that the others cannot make up for, and the rest."""
        rows = []
        for loop, records in self._by_loop:
            r2 = dict(zip(loop.rivals.models(), mean_where_defined(_joined(records, "r2").T), strict=True))
            for source in loop.rivals.layers():
                alone, unique = r2[loop.rivals.on_its_own(source)], r2[JOINT] - r2[without(source)]
                rows.append(
                    loop.columns() | {"features": source, "alone": alone, "unique": unique, "shared": alone - unique}
                )
        return pd.DataFrame(rows)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """Paired t-tests across loop values: of each two descriptions, and of each layer with its untrained twin."""
        scores = pd.DataFrame(
            [(s.loop.index, s.view.features, s.value) for s in self._scores if s.metric == self._plan.metrics[0]]
        )
        table, rivals = scores.pivot(index=0, columns=1, values=2), self._plan.loops[0].rivals
        names = [*[JOINT] * (JOINT in table), *map(rivals.on_its_own, rivals.layers())]
        twins = [(name.removesuffix(UNTRAINED), name) for name in rivals.names if name.endswith(UNTRAINED)]
        rows = []
        for one, other in (*combinations(dict.fromkeys(names), 2), *twins):
            differences = (table[one] - table[other]).to_numpy()
            rows.append(
                (
                    one,
                    other,
                    differences.mean(),
                    differences.std(ddof=1) / np.sqrt(len(differences)),
                    t_test(differences, two_sided=True).p,
                )
            )
        found = pd.DataFrame(rows, columns=["features_a", "features_b", "difference", "standard_error", "p"])
        return found.assign(p_holm=holm(found["p"].to_numpy(float)))

    @cached_property
    def noise_ceiling(self) -> pd.DataFrame:
        """The mean explainable variance. It is one estimate, so both bounds are the same."""
        means = [
            (loop.part.name, float(mean_where_defined(_joined(records, "ceiling")))) for loop, records in self._by_loop
        ]
        return pd.DataFrame(
            [(name, "r2", mean, mean) for name, mean in means], columns=["loop", "metric", "lower", "upper"]
        )

    @cached_property
    def weights(self) -> pd.DataFrame:
        return pd.concat(
            [_weight_table(loop, records, slice(None)) for loop, records in self._by_loop], ignore_index=True
        )

    def _for_report(self, name: str) -> pd.DataFrame | None:
        """Of the weights, those of the first loop value's best targets."""
        if name != "strongest_weights":
            return super()._for_report(name)
        loop, records = next(self._by_loop)
        best = np.argsort(-np.nan_to_num(_joined(records, "pearson_r")[0], nan=-1), kind="stable")[:8]
        return _weight_table(loop, records, best) if records[0].weights.size and len(loop.lags) > 1 else None


def unique_name(source: str) -> str:
    return f"{source} unique"


def _unique_variance(loop: EncodingSubAnalysis, records: list[EncodingRecord]) -> dict[str, np.ndarray]:
    r2 = dict(zip(loop.rivals.models(), _joined(records, "r2"), strict=True))
    maps = {
        unique_name(source): r2[JOINT] - r2[without(source)] for source in loop.rivals.layers() if without(source) in r2
    }
    return maps | {"ceiling": _joined(records, "ceiling")}


def _weight_table(
    loop: EncodingSubAnalysis, records: list[EncodingRecord], targets: np.ndarray | slice
) -> pd.DataFrame:
    weights, places = (
        _joined(records, "weights")[:, targets],
        pd.DataFrame(place_columns(loop.part.layout)).iloc[targets],
    )
    predictors = pd.DataFrame(
        [
            (name, own, round(lag * loop.seconds, 6))
            for name, names in zip(loop.rivals.names, loop.columns_of_bands, strict=True)
            for lag in loop.lags
            for own in names
        ],
        columns=["features", "column", "delay"],
    )
    return (
        pd.DataFrame([loop.columns()]).merge(predictors, "cross").merge(places, "cross").assign(weight=weights.ravel())
    )
