"""Cuts a plan into its tasks, and says when two runs' tasks are the same work."""

import json
from collections.abc import Collection
from typing import Any

from dt_core.job.rules import AFTER_TRAINING
from dt_core.job.schema import Settings
from dt_core.planning.plan import Loop, Plan
from dt_core.tasks.fits import PatternTask, Task, tasks_of
from dt_core.tasks.keeping import ModelTask, keeping
from dt_core.tasks.maps import TimePatternTask, map_tasks_of


def all_tasks(plan: Plan, file_types: Collection[str]) -> list[Task]:
    """With no file types, nothing is written."""
    if plan.is_cdr:
        from dt_core.tasks.cdr import cdr_tasks_of

        convolves = not file_types or "convolved" in file_types
        return [task for loop in plan.loops for task in cdr_tasks_of(loop, convolves=convolves)]
    cut: Any = map_tasks_of if "map" in plan.settings else tasks_of
    tasks = []
    for loop in plan.loops:
        tasks += [keeping(plan, task, saves="fold_models" in file_types) for task in cut(plan, loop)]
        tasks += [pattern_task(plan, loop)] if "patterns" in file_types and plan.has_patterns else []
        tasks += [ModelTask(loop.index)] if "trained_model" in file_types else []
    return tasks


def pattern_task(plan: Plan, loop: Loop) -> Task:
    return (TimePatternTask if "map" in plan.settings else PatternTask)(loop.index)


def identity_of(plan: Plan, loader_code: str | None, model_code: str) -> Settings:
    """Equal for runs whose tasks compute the same numbers, however many there are. Code comes as digests."""
    analysis = json.loads(json.dumps(plan.settings, default=repr))
    analysis.get("backend_options", {}).pop("verbose", None)
    for key in ("nits", *AFTER_TRAINING):
        analysis.pop(key, None)
    analysis.setdefault("permutations", {}).pop("n", None)
    model = json.dumps(plan.job["model"] | {"comment": None}, sort_keys=True, default=repr) + model_code
    return {"data": [loop.digest for loop in plan.loops], "loader": loader_code, "model": model, "analysis": analysis}
