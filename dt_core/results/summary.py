"""The tables of scores and their tests: summary, null and group."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dt_core.planning.plan import Plan
from dt_core.planning.subanalysis import SubAnalysis
from dt_core.seeds import generator
from dt_core.stats import inference
from dt_core.stats.metrics import mean_where_defined
from dt_core.stats.scoring import View, goodness

_GROUP_COLUMNS = ["p", "t", "df", "p_t", "p_sign_flip", "ci_low", "ci_high", "p_minimum", "prevalence"]


@dataclass(frozen=True, eq=False)
class Score:
    loop: SubAnalysis
    view: View
    metric: str
    value: float
    chance: float
    n: int
    null: np.ndarray

    @property
    def gain(self) -> float:
        """What the group test takes: above 0 is better than chance."""
        return float(goodness(self.metric, np.array(self.value - self.chance)))

    @property
    def columns(self) -> dict[str, str]:
        return self.loop.columns_of(self.view) | {"metric": self.metric}


def by_loop[Sub: SubAnalysis, Record: Any](
    plan: Plan[Sub], records: Sequence[Record]
) -> Iterator[tuple[Sub, list[Record]]]:
    gathered = defaultdict(list)
    for record in records:
        gathered[record.loop].append(record)
    return ((loop, gathered[loop.index]) for loop in plan.loops)


def summary_table(scores: Sequence[Score], group: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame(
        score.columns
        | {
            "value": score.value,
            "chance": score.chance,
            "p": inference.permutation_p(
                float(goodness(score.metric, np.array(score.value))), goodness(score.metric, score.null)
            ),
            "n": score.n,
        }
        for score in scores
    )
    if not group.empty:
        table = pd.concat([table, group[table.columns]], ignore_index=True)
    if "contrast" in table and table["contrast"].nunique() > 1:
        alike = table.groupby(list(table.columns.intersection(["loop", "direction", "metric"])))["p"]
        table["p_holm"] = alike.transform(lambda p: inference.holm(p.to_numpy(float)))
    return table


def null_table(scores: Sequence[Score]) -> pd.DataFrame:
    tables = [pd.DataFrame(s.columns | {"permutation": np.arange(len(s.null)), "value": s.null}) for s in scores]
    return pd.concat(tables, ignore_index=True)


def across_loops(scores: Sequence[Score]) -> dict[tuple[tuple[str, str], ...], list[Score]]:
    """Scores that differ only in their loop value, under the columns that they share."""
    gathered = defaultdict(list)
    for score in scores:
        gathered[tuple((score.columns | {"loop": score.view.group}).items())].append(score)
    return gathered


def group_table(plan: Plan, scores: Sequence[Score]) -> pd.DataFrame:
    rows = []
    for columns, members in across_loops(scores).items():
        if len(members) > 1:
            defined = [score for score in members if not np.isnan(score.value)]
            value, chance = mean_where_defined(np.array([(s.value, s.chance) for s in defined]).reshape(-1, 2))
            tests = _group_tests(defined, plan) if len(defined) > 1 and plan.has_group_test else {}
            rows.append({**dict(columns), "value": value, "chance": chance, "n": len(defined), **tests})
    return pd.DataFrame(rows, columns=[*scores[0].columns, "value", "chance", "n", *_GROUP_COLUMNS])


def _group_tests(scores: list[Score], plan: Plan) -> dict[str, Any]:
    metric, values = scores[0].metric, np.array([score.value for score in scores])
    gains = np.array([score.gain for score in scores])
    observed, nulls = goodness(metric, values), [goodness(metric, score.null) for score in scores]
    overlap = inference.shared_training(len(scores)) if plan.shares_training else 0.0
    t_test = inference.t_test(gains, test_to_train=overlap)
    low, high = inference.t_interval(values, test_to_train=overlap)
    tests = {"t": t_test.t, "df": t_test.df, "p_t": t_test.p, "ci_low": low, "ci_high": high}
    if plan.shares_training:
        # Each permutation relabels all of them together, so it keeps their dependence.
        by_permutation = inference.permutation_p(observed.mean(), np.mean(nulls, axis=0))
        p_minimum = inference.permutation_p(observed.min(), np.min(nulls, axis=0))
        return tests | {"p": by_permutation if len(nulls[0]) else t_test.p, "p_minimum": p_minimum}
    p = inference.sign_flip_p(gains, generator(plan.settings["seed"], "sign flips"))
    p_minimum = inference.minimum_statistic_p(observed, nulls)
    prevalence = inference.prevalence_bound(p_minimum, len(scores))
    return tests | {"p": p, "p_sign_flip": p, "p_minimum": p_minimum, "prevalence": prevalence}
