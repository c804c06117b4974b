"""Where fine-tuning starts: at a saved model, or at a network trained on all the other loop values."""

from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from dt_core.data.combining import axes_difference
from dt_core.data.parts import Layout
from dt_core.errors import InputError, located
from dt_core.job.rules import target_of
from dt_core.job.schema import Settings
from dt_core.learner import Start
from dt_core.machine import require_memory
from dt_core.planning.plan import Loop, Plan, Recipe
from dt_core.preprocessing.steps import StepInputs
from dt_core.saved.fingerprints import are_among, fingerprints
from dt_core.saved.model import load_saved_model
from dt_core.splits.copies import refuse_copies
from dt_core.splits.design import Design
from dt_core.splits.schemes import NO_ROWS, Split, hold_out
from dt_core.tasks.workload import Workload


def saved_start(loop: Loop, path: Path, code: list[str], settings: Settings, origin: str) -> Start:
    saved = load_saved_model(path, code)
    if saved.job["model"]["backend"] != "keras":
        raise InputError(f"{path} holds no network, so it cannot be fine-tuned.")
    from dt_core.neural.transfer import start_of

    _require_alike(saved.layout, loop.part.layout, f"{path.name} and this data")
    tested = np.unique(np.concatenate([split.test for folds in loop.splits for split in folds]))
    known = are_among(fingerprints(loop.part.matrix(), loop.part.attributes, origin), saved.seen)[tested]
    if known.any():
        raise InputError(
            f"{path.name} was trained on {known.sum()} of the {len(tested)} samples that this job tests on, so the "
            'score would be inflated. Start from a model of other subjects or sessions, or "select" other samples.'
        )
    same_target = saved.classes == loop.design.classes and (
        bool(saved.classes) or target_of(saved.job["analysis"]) == target_of(settings)
    )
    return start_of(saved.model, saved.seen, same_target=same_target)


@dataclass(frozen=True, eq=False)
class Pretrained(Start):
    warnings: list[str]


@dataclass(frozen=True)
class PretrainTask:
    record: ClassVar[type] = Pretrained
    loop: int  # the pool
    fold: int  # which of its members is left out

    @property
    def name(self) -> str:
        return f"pretrain-{self.loop}-{self.fold}"

    def run(self, workload: Workload) -> Pretrained:
        from dt_core.neural.transfer import start_of

        split = workload.loop.splits[0][self.fold]
        with located(f"pretraining without {split.held_out}"):
            fit = workload.fit(split, workload.loop.design.labels, ("pretrain", split.held_out))
        start: Any = start_of(fit.fitted.standalone(fit.lesson.fold), workload.seen(split))
        return Pretrained(**vars(start), warnings=list(fit.fitted.warnings))


def pretraining_plan(plan: Plan, recipe: Recipe) -> Plan:
    """A loop for each contrast, with every loop value's samples and a split that leaves each out."""
    pools = [_pool(number, members) for number, members in enumerate(_members(plan))]
    return replace(plan, loops=pools, recipes=[recipe])


def pretraining_tasks(pretraining: Plan) -> list[PretrainTask]:
    return [PretrainTask(pool.index, fold) for pool in pretraining.loops for fold in range(len(pool.splits[0]))]


def with_starts(plan: Plan, records: list[Pretrained]) -> Plan:
    starts = dict(zip((loop for members in _members(plan) for loop in members), records, strict=True))
    return replace(plan, loops=[replace(loop, start=starts[loop]) for loop in plan.loops])


def _members(plan: Plan) -> list[list[Loop]]:
    by_contrast = sorted(plan.loops, key=lambda loop: loop.contrast)
    return [list(members) for _, members in groupby(by_contrast, lambda loop: loop.contrast)]


def _pool(index: int, members: list[Loop]) -> Loop:
    first, sizes = members[0], [len(loop.design.labels) for loop in members]
    if len(members) < 2:
        raise InputError('"other_loops" needs two or more values of "loop_over".')
    for loop in members:
        _require_alike(first.part.layout, loop.part.layout, f"{first.part.name} and {loop.part.name}")
    require_memory(8 * sum(sizes) * first.part.layout.n_features, "all the loop values at once, for pretraining")
    owners, sides = np.repeat(np.arange(len(members)), sizes), []
    for loop, offset in zip(members, np.cumsum(sizes) - sizes, strict=True):
        divided = hold_out(loop.design, loop.design.trainable, loop.scheme.validation_share, loop.random("pretrain"))
        sides.append([rows + offset for rows in divided])
    train, validation = map(np.concatenate, zip(*sides, strict=True))
    splits = [
        Split(train[owners[train] != number], validation[owners[validation] != number], NO_ROWS, loop.part.name)
        for number, loop in enumerate(members)
    ]
    part = replace(
        first.part,
        name="all",
        attributes=pd.concat([loop.part.attributes for loop in members]),
        matrix=lambda: np.concatenate([loop.part.matrix() for loop in members]),
    )
    refuse_copies(part.matrix(), owners, part.attributes.index)
    design = Design(np.concatenate([loop.design.labels for loop in members]), first.design.classes)
    inputs = StepInputs(np.empty((len(owners), 0)), {}, owners, None)
    return replace(first, index=index, part=part, design=design, splits=[splits], step_inputs=inputs, permuter=None)


def _require_alike(one: Layout, other: Layout, which: str) -> None:
    labels = [layout.axes.feature_labels() for layout in (one, other)]
    difference = axes_difference(one.axes, other.axes, where_both_say=True)
    if one.shape != other.shape or not np.array_equal(np.asarray(one.kept), np.asarray(other.kept)):
        difference = difference or "shapes, or NaN in different places"
    elif one.axes.names and other.axes.names and one.axes.names != other.axes.names:
        difference = "orders of axes"
    elif labels[0] is not None and labels[1] is not None and not labels[0].equals(labels[1]):
        difference = difference or "channels or voxels, or have them in different orders"
    if difference:
        raise InputError(f"{which} have different {difference}, so weights cannot carry over.")
