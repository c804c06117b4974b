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

_GROUP_COLUMNS = ["t", "df", "p_t", "p_sign_flip", "ci_low", "ci_high", "p_minimum", "prevalence"]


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
    def columns(self) -> dict[str, str]:
        return self.loop.columns(self.view.name, self.view.direction) | {"metric": self.metric}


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
    if group.empty:
        return table
    return pd.concat([table, group.rename(columns={"p_sign_flip": "p"})[table.columns]], ignore_index=True)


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
            tests = (
                _group_tests(defined, plan.settings["seed"]) if len(defined) > 1 and plan.has_independent_loops else {}
            )
            rows.append({**dict(columns), "value": value, "chance": chance, "n": len(defined), **tests})
    return pd.DataFrame(rows, columns=[*scores[0].columns, "value", "chance", "n", *_GROUP_COLUMNS])


def _group_tests(scores: list[Score], seed: int) -> dict[str, Any]:
    metric, values = scores[0].metric, np.array([score.value for score in scores])
    gains = goodness(metric, values - np.array([score.chance for score in scores]))
    t_test = inference.t_test(gains)
    p_minimum = inference.minimum_statistic_p(
        goodness(metric, values), [goodness(metric, score.null) for score in scores]
    )
    tests = (
        *(t_test.t, t_test.df, t_test.p),
        inference.sign_flip_p(gains, generator(seed, "sign flips")),
        *inference.bootstrap_interval(values, generator(seed, "bootstrap")),
        *(p_minimum, inference.prevalence_bound(p_minimum, len(scores))),
    )
    return dict(zip(_GROUP_COLUMNS, tests, strict=True))
