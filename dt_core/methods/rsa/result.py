"""An RSA's tables."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from dt_core.methods.rsa import fitting
from dt_core.methods.rsa.distances import pairs_of
from dt_core.methods.rsa.inference import Estimates
from dt_core.methods.rsa.plan import PlacesRecord, RdmRecord, RsaPlan
from dt_core.methods.rsa.report import RsaReport
from dt_core.methods.rsa.similarity import chance_of, noise_ceiling, of_the_others, pairs_among, similarity, table_of
from dt_core.results.comparison import PairedScores, paired_scores_of
from dt_core.results.maps import MapResult, PlaceMap
from dt_core.results.result import Result
from dt_core.results.summary import Score, by_loop, group_table
from dt_core.seeds import generator
from dt_core.stats.inference import holm, maximum_statistic_p
from dt_core.stimuli.description import UNTRAINED, rivals_among

WEIGHTED, BEST = "weighted", "best"


class RsaResult(Result[RsaPlan]):
    report_type = RsaReport

    def _warnings(self) -> list[str]:
        most = max(len(loop.conditions) for loop in self._plan.loops)
        if len(self._common) == most:
            return []
        return [
            f"The noise ceiling, fits and tests use only the {len(self._common)} of {most} conditions that all have."
        ]

    @property
    def _metric(self) -> str:
        return self._plan.metrics[0]

    @cached_property
    def _common(self) -> list[str]:
        return self._plan.common_conditions

    @cached_property
    def _aligned(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """On the conditions that all have: subjects × pairs, and for each candidate the same."""
        rdms, candidates = [], []
        for loop, record in zip(self._plan.loops, self._of_type(RdmRecord), strict=True):
            pairs = pairs_among(len(loop.conditions), pd.Index(loop.conditions).get_indexer(pd.Index(self._common)))
            rdms.append(record.rdm[pairs])
            candidates.append({name: rdm[pairs] for name, rdm in loop.candidates.items()})
        return np.array(rdms), {name: np.array([own[name] for own in candidates]) for name in candidates[0]}

    @cached_property
    def _fitted(self) -> dict[str, np.ndarray]:
        """Subjects × pairs, of each network's best layer and of the weighted combination."""
        model, (rdms, candidates), fitted = self._plan.model, self._aligned, {}
        trained = {name: each.mean(axis=0) for name, each in candidates.items() if not name.endswith(UNTRAINED)}
        for source in model["features"] if len(rdms) > 1 else ():
            if layers := [rdm for name, rdm in trained.items() if name.startswith(f"{source}/")]:
                fitted[f"{source}/{BEST}"] = fitting.best_layers(self._metric, rdms, np.array(layers))
        if model.get("fit"):
            chosen = [rdm for name, rdm in trained.items() if name.partition("/")[0] in model["fit"]]
            rng = generator(self._plan.settings["seed"], "folds of conditions")
            fitted[WEIGHTED] = fitting.weighted(self._metric, rdms, np.array(chosen), rng)
        return fitted

    @cached_property
    def _scores(self) -> list[Score]:
        metric, scores = self._metric, []
        for number, (loop, record) in enumerate(zip(self._plan.loops, self._of_type(RdmRecord), strict=True)):
            candidates = np.array(list(loop.candidates.values()))
            values, chances = (
                table_of(metric, record.rdm[None], candidates)[0],
                chance_of(metric, record.rdm, candidates),
            )
            for view, value, chance, null in zip(loop.views, values, chances, record.null, strict=True):
                scores.append(Score(loop, view, metric, float(value), float(chance), len(loop.conditions), null))
            for name, each in self._fitted.items():
                rdm, view = self._aligned[0][number], replace(loop.views[0], features=name)
                value, chance = similarity(metric, rdm, each[number]), chance_of(metric, rdm, each[[number]])[0]
                scores.append(Score(loop, view, metric, float(value), float(chance), len(self._common), np.empty(0)))
        return scores

    @cached_property
    def paired_scores(self) -> PairedScores:
        return paired_scores_of(self._plan, [], self._scores)

    @cached_property
    def _estimates(self) -> tuple[list[str], Estimates]:
        """With several subjects, the last is the lower bound of the noise ceiling."""
        (rdms, candidates), settings = self._aligned, self._plan.settings
        shared = {name: each[0] for name, each in candidates.items() if np.allclose(each, each[0])}
        own = {name: each for name, each in candidates.items() if name not in shared} | self._fitted
        ceiling = [of_the_others(self._metric, rdms)] if len(rdms) > 1 else []
        theirs = np.reshape([*own.values(), *ceiling], (-1, *rdms.shape)).swapaxes(0, 1)
        theirs_too = np.reshape(list(shared.values()), (-1, rdms.shape[1]))
        rng = generator(settings["seed"], "halves of the conditions")
        return [*shared, *own], Estimates.of(self._metric, rdms, theirs_too, theirs, settings["generalize"], rng)

    @cached_property
    def inference(self) -> pd.DataFrame:
        """Each candidate's mean, its test against chance, and its test against the noise ceiling."""
        from scipy.special import stdtrit

        names, estimates = self._estimates
        picks, rows = np.eye(estimates.scores.shape[1]), []
        means = pd.DataFrame([(score.view.features, score.value) for score in self._scores]).groupby(0)[1].mean()
        for name, pick in zip(names, picks, strict=False):
            error = estimates.contrast(pick)[1]
            margin = error * stdtrit(estimates.df, 0.975)
            row = {"features": name, "metric": self._metric, "value": means[name], "standard_error": error}
            row |= {"ci_low": means[name] - margin, "ci_high": means[name] + margin, "df": estimates.df}
            below = estimates.p(picks[-1] - pick) if len(picks) > len(names) else np.nan
            rows.append(row | {"p": estimates.p(pick), "p_holm": np.nan, "p_below_ceiling": below})
        table = pd.DataFrame(rows)
        return _corrected(table, table["features"].isin(rivals_among(names)))

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """Of each two rivals, with a network as its best layer; and of each layer with its untrained twin."""
        names, estimates = self._estimates
        picks = dict(zip(names, np.eye(estimates.scores.shape[1]), strict=False))
        rivals = rivals_among(names)
        twins = [(name.removesuffix(UNTRAINED), name) for name in names if name.endswith(UNTRAINED)]
        rows = [
            (
                one,
                other,
                *estimates.contrast(picks[one] - picks[other]),
                estimates.p(picks[one] - picks[other], two_sided=True),
            )
            for one, other in (*combinations(rivals, 2), *twins)
        ]
        table = pd.DataFrame(rows, columns=["features_a", "features_b", "difference", "standard_error", "p"])
        return _corrected(table, table["features_b"].isin(rivals))

    @cached_property
    def group(self) -> pd.DataFrame:
        """Its p and interval are those of `inference`."""
        table = group_table(self._plan, self._scores)
        if len(table) and "generalize" in self._plan.settings:
            found = self.inference.set_index("features").loc[table["features"]]
            table = table.assign(**{name: found[name].to_numpy() for name in ("p", "ci_low", "ci_high")})
        return table

    @cached_property
    def noise_ceiling(self) -> pd.DataFrame:
        return pd.DataFrame(
            [(self._metric, *noise_ceiling(self._metric, self._aligned[0]))], columns=["metric", "lower", "upper"]
        )

    @cached_property
    def rdms(self) -> pd.DataFrame:
        each = zip(self._plan.loops, self._of_type(RdmRecord), strict=True)
        return pd.concat(
            [_pairs(loop.columns(), loop.conditions, record.rdm) for loop, record in each], ignore_index=True
        )

    @cached_property
    def candidate_rdms(self) -> pd.DataFrame:
        """The first loop value's, of the few that fit best."""
        first = self._plan.loops[0]
        fits = self.headline.query("not features.str.endswith(@UNTRAINED)").groupby("features")["value"].mean()
        best = [name for name in fits.sort_values(ascending=False, kind="stable").index if name in first.candidates][:5]
        return pd.concat(
            [_pairs({"features": name}, first.conditions, first.candidates[name]) for name in best], ignore_index=True
        )


def _corrected(table: pd.DataFrame, of_rivals: pd.Series) -> pd.DataFrame:
    """Rivals are one family of tests, and single layers another, so that a deep network costs its rivals no power."""
    return table.assign(p_holm=table["p"].astype(float).groupby(of_rivals).transform(lambda p: holm(p.to_numpy())))


def _pairs(columns: dict[str, str], conditions: list[str], rdm: np.ndarray) -> pd.DataFrame:
    first, second = (np.array(conditions, object)[side] for side in pairs_of(len(conditions)))
    return pd.DataFrame(columns | {"condition_a": first, "condition_b": second, "distance": rdm})


class RsaMapResult(MapResult[RsaPlan]):
    report_type = RsaReport

    def _warnings(self) -> list[str]:
        counts = sorted(len(loop.conditions) for loop in self._plan.loops)
        if len(self._plan.common_conditions) == counts[-1]:
            return []
        return [f"The maps are not all of the same conditions: each has from {counts[0]} to {counts[-1]} of them."]

    @cached_property
    def _own_maps(self) -> list[tuple[Score, PlaceMap]]:
        pairs = []
        for loop, blocks in by_loop(self._plan, self._of_type(PlacesRecord)):
            assert loop.places
            values = np.concatenate([block.values for block in blocks], axis=1)
            best = np.max([block.best for block in blocks], axis=0)
            means = np.sum([block.total for block in blocks], axis=0) / values.shape[1]
            for view, own, highest, null in zip(loop.views, values, best, means, strict=True):
                score = Score(loop, view, self._plan.metrics[0], float(own.mean()), 0.0, len(loop.conditions), null)
                p = maximum_statistic_p(own, highest)
                pairs.append(
                    (score, PlaceMap(loop.columns_of(view), loop, loop.places.labels, loop.places.positions, own, p))
                )
        return pairs
