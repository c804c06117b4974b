"""What decoding checks and decides from the samples, while each loop value's are in memory."""

import json
from functools import reduce

import numpy as np
import pandas as pd

from dt_core.data.dataset import column
from dt_core.data.parts import Part
from dt_core.errors import InputError, Notes, located, noting
from dt_core.job.rules import named_groups
from dt_core.job.schema import Settings
from dt_core.methods.base import AnalysisSpec, parts_of
from dt_core.methods.decoding.pipelines import Pipeline
from dt_core.methods.decoding.rules import steps_of
from dt_core.methods.decoding.usable import usable_samples
from dt_core.planning.subsets import Subset, loop_name
from dt_core.spaces.base import space_of
from dt_core.splits.evidence import codes_of_pairs, is_constant_within, means_by
from dt_core.splits.leaks import check_samples
from dt_core.splits.roles import Finding, Roles
from dt_core.splits.targets import named_target
from dt_core.steps.preparing import PREPARE_STEPS
from dt_core.steps.scale import finest_need, usual_pools

_COLUMNS_PROBED, _BASELINES_DOMINATE = 16, 10


def checked_parts(
    spec: AnalysisSpec, settings: Settings, pipeline: Pipeline, faults: list[InputError], notes: Notes
) -> tuple[dict[Part, Roles], str]:
    """Also what scaling must pool, if the job does not say."""
    parts, needs, target = {}, [], named_target(settings)
    for part in parts_of(spec, faults, allow_nan=any(step.takes_nan for step in steps_of(settings))):
        with located(loop_name(part, settings)), noting(notes):
            part = usable_samples(part, settings, spec.data.settings().get("missing", "drop"))
            roles = Roles.of(part.attributes)
            check_samples(part, roles, target, settings)
        parts[part] = _noting_baselines(part, roles, target.name, named_groups(settings))
        candidates = _scaling_candidates(part, settings, pipeline)
        number = finest_need(part.matrix(), part.layout, candidates) if len(candidates) > 1 else 0
        needs.append((number, candidates[number]))
    return parts, max(needs, key=lambda need: need[0])[1]


def _scaling_candidates(part: Part, settings: Settings, pipeline: Pipeline) -> list[str]:
    """From the coarsest."""
    before, space = pipeline.steps[: pipeline.steps.index(pipeline.scale)], space_of(settings)
    if part.layout.inputs:
        return ["input"]
    if after_steps := [step.scaling_after for step in before if step.scaling_after]:
        return after_steps[-1:]
    candidates = usual_pools(part.layout)
    if space and not space.keeps_channel_types and candidates[0] == "channel_type":
        candidates[0] = "dataset"
    if "scaling_per" in settings or pipeline.estimator.reads_epochs or settings["scaling_method"] != "standardize":
        return candidates[:1]
    return [per for per in candidates if per != "channel" or not (space or "steps" in settings)]


def _noting_baselines(part: Part, roles: Roles, target: str, group_by: list[str]) -> Roles:
    """Raw runs differ far more than conditions do, and a model is then lost in a run that it has not seen."""
    if not group_by:
        return roles
    groups = reduce(codes_of_pairs, (_codes(part, name) for name in group_by))
    if not 1 < groups.max() + 1 <= len(groups) / 8 or is_constant_within(_codes(part, target), groups):
        return roles
    probe = part.matrix()[:, :: -(-part.layout.n_features // _COLUMNS_PROBED)].astype(float)
    total, within = probe.var(axis=0), (probe - means_by(probe, groups)[groups]).var(axis=0)
    if np.sum(total > _BASELINES_DOMINATE * within) <= np.sum(total > 0) / 2:
        return roles
    within_each = json.dumps(group_by[0] if len(group_by) == 1 else group_by, ensure_ascii=False)
    evidence = f"Each {' and '.join(group_by)} has a baseline of its own, far larger than the changes within it"
    advice = f'That can hide any effect. Add "prepare": [{{"step": "zscore", "within": {within_each}}}] to the data.'
    return roles.noting(Finding(evidence, np.nan, advice, is_warning=True))


def _codes(part: Part, name: str) -> np.ndarray:
    return pd.factorize(column(part.attributes, name), use_na_sentinel=False)[0]


def adapted_steps(spec: AnalysisSpec, subsets: list[Subset]) -> Settings:
    """By path: what the steps of `prepare` should have done otherwise, now that the target is known."""
    steps = PREPARE_STEPS.each(spec.data.resolved().get("prepare", []))
    last_of_kind = {step.name: number for number, step in enumerate(steps)}
    used = [(subset.part, subset.target) for subset in subsets]
    return {
        f"data.prepare.{number}.{key}": value
        for number in last_of_kind.values()
        for key, value in steps[number].adapted(used).items()
    }
