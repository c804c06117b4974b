"""The summary table: a value per loop value and metric, and their means."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from dt_core.execution.plan import Loop, Plan
from dt_core.execution.tasks import FitRecord
from dt_core.stats.metrics import mean_where_defined
from dt_core.stats.scoring import METRICS, Tested, chance_level, iteration_score

GROUP = "group"


def by_loop(plan: Plan, records: Sequence[FitRecord]) -> Iterator[tuple[Loop, list[FitRecord]]]:
    gathered = defaultdict(list)
    for record in records:
        gathered[record.loop].append(record)
    return ((loop, gathered[loop.index]) for loop in plan.loops)


def summary_table(plan: Plan, records: Sequence[FitRecord]) -> pd.DataFrame:
    metrics = sorted(METRICS, key=lambda metric: metric != plan.settings["metric"])
    rows: list[tuple[object, ...]] = []
    across = defaultdict(list)
    for loop, fits in by_loop(plan, records):
        for name, scored in loop.scored.items():
            iterations = defaultdict(list)
            for fit in fits:
                iterations[fit.iteration].append(Tested(fit.true, fit.predicted, fit.scores).only(scored[fit.rows]))
            true = np.concatenate([fold.true for folds in iterations.values() for fold in folds])
            n_tested = scored[np.unique(np.concatenate([fit.rows for fit in fits]))].sum()
            for metric in metrics:
                value = mean_where_defined(np.array([iteration_score(metric, folds) for folds in iterations.values()]))
                chance = chance_level(metric, true, len(plan.classes))
                rows.append((name, metric, float(value), chance, np.nan, n_tested))
                across[_group_name(plan, loop, name), metric].append((value, chance))
    for (name, metric), scores in across.items():
        if len(scores) > 1:
            values = np.array(scores)
            defined = values[~np.isnan(values[:, 0])]
            rows.append((name, metric, *mean_where_defined(defined), np.nan, len(defined)))
    return pd.DataFrame(rows, columns=["loop", "metric", "value", "chance", "p", "n"])


def _group_name(plan: Plan, loop: Loop, scored_name: str) -> str:
    """With both loop_over and score_by, `3/easy` belongs to `group/easy`."""
    both = "loop_over" in plan.settings and "score_by" in plan.settings
    return GROUP + scored_name.removeprefix(loop.part.name) if both else GROUP
