"""Where fine-tuning starts: at a saved model, or at a network trained on all the other loop values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.combining import axes_difference
from dt_core.data.dataset import column
from dt_core.data.parts import Layout
from dt_core.data.paths import Found
from dt_core.errors import DesignError, InputError, located
from dt_core.job.schema import Settings
from dt_core.machine import require_memory
from dt_core.methods.decoding.cross_validation import CrossValidation
from dt_core.methods.decoding.pipelines import Decoder
from dt_core.methods.decoding.rules import AUTOENCODER, OTHER_LOOPS
from dt_core.methods.decoding.saved_model import load_saved_model
from dt_core.methods.decoding.subanalysis import DecodingSubAnalysis
from dt_core.models.archive import read_description
from dt_core.models.estimator import InitialWeights
from dt_core.planning.task import Task
from dt_core.splits.copies import refuse_copies
from dt_core.splits.design import Design
from dt_core.splits.evidence import is_constant_within
from dt_core.splits.fingerprints import are_among, fingerprints
from dt_core.splits.labelled import Labelled
from dt_core.splits.roles import Units
from dt_core.splits.schemes import NO_ROWS, Split, hold_out
from dt_core.splits.structure import leaking_units
from dt_core.steps.fitted import StepInputs


def find_saved_models(settings: Settings, find: Callable[[str], Found]) -> Found | None:
    """Those that `transfer` names. Also makes their path absolute."""
    if settings.get("transfer", {}).get("from", AUTOENCODER) in (AUTOENCODER, OTHER_LOOPS):
        return None
    with located("analysis.transfer.from"):
        found = find(settings["transfer"]["from"])
    settings["transfer"]["from"] = found.whole
    return found


def saved_weights(loop: DecodingSubAnalysis, path: Path, code: list[str], decoder: Decoder) -> InitialWeights:
    with located(path):
        description = read_description(path)
        if description["job"]["model"]["backend"] != "keras":
            raise InputError("this holds no network, so it cannot be fine-tuned.")
        saved = load_saved_model(path, description, code)
    from dt_core.models.neural.transfer import weights_of

    _require_alike(saved.layout, loop.part.layout, f"{path.name} and this data")
    tested = np.unique(np.concatenate([split.test for folds in loop.splits for split in folds]))
    known = are_among(fingerprints(loop.part.matrix(), decoder.origin, loop.part.sample_ids), saved.seen)[tested]
    if known.any():
        raise InputError(
            f"{path.name} was trained on {known.sum()} of the {len(tested)} samples that this job tests on, so the "
            'score would be inflated. Start from a model of other subjects or sessions, or "select" other samples.'
        )
    target = loop.design.target
    same_target = saved.classes == target.classes and (target.is_categorical or saved.target.name == target.name)
    return weights_of(saved.model, saved.seen, same_target=same_target)


@dataclass(frozen=True, eq=False)
class Pretrained(InitialWeights):
    warnings: list[str]


@dataclass(frozen=True)
class PretrainTask(Task):
    kind, record = "pretrain", Pretrained
    fold: int  # which of the pool's members is left out

    def run(self, cv: CrossValidation) -> Pretrained:
        from dt_core.models.neural.transfer import weights_of

        split = cv.loop.splits[0][self.fold]
        with located(f"pretraining without {split.held_out}"):
            fit = cv.fit(split, cv.loop.design.labels, ("pretrain", split.held_out))
        start: Any = weights_of(fit.fitted.standalone(fit.data.fold), cv.seen(split))
        return Pretrained(**vars(start), warnings=list(fit.fitted.warnings))


def pools_of(loops: list[DecodingSubAnalysis]) -> list[DecodingSubAnalysis]:
    """For each contrast, every loop value's samples, with a split that leaves each out."""
    return [_pool(number, members) for number, members in enumerate(_by_contrast(loops))]


def with_pretrained(loops: list[DecodingSubAnalysis], records: list[Pretrained]) -> list[DecodingSubAnalysis]:
    weights = dict(zip((loop for members in _by_contrast(loops) for loop in members), records, strict=True))
    return [replace(loop, initial_weights=weights[loop]) for loop in loops]


def _by_contrast(loops: list[DecodingSubAnalysis]) -> list[list[DecodingSubAnalysis]]:
    ordered = sorted(loops, key=lambda loop: loop.contrast)
    return [list(members) for _, members in groupby(ordered, lambda loop: loop.contrast)]


def _pool(index: int, members: list[DecodingSubAnalysis]) -> DecodingSubAnalysis:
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
    design = Design(np.concatenate([loop.design.labels for loop in members]), first.design.target)
    _refuse_shared_groups(members, Labelled(part, design.target, design.labels), owners)
    inputs = StepInputs(design.target, np.empty((len(owners), 0)), {}, owners, None)
    return replace(
        first,
        index=index,
        part=part,
        design=design,
        splits=[splits],
        step_inputs=inputs,
        permuter=None,
        dependent_units=None,
    )


def _refuse_shared_groups(members: list[DecodingSubAnalysis], pool: Labelled, owners: np.ndarray) -> None:
    """Run 1 of another subject is another run, but subject 1 in another task is the same person."""
    subjects, loops = members[0].roles.subjects, Units(("loop value",), owners)
    for names in dict.fromkeys(loop.design.group_by for loop in members if loop.design.group_by):
        columns = [column(pool.part.attributes, name) for name in names]
        groups = Units(
            names, pool.part.attributes.groupby([each.to_numpy() for each in columns], dropna=False).ngroup().to_numpy()
        )
        is_shared = not is_constant_within(owners, groups.codes)
        if is_shared and (any(each.name in subjects for each in columns) or leaking_units(pool, groups, loops)):
            raise DesignError(
                f"the other loop values have the same values of {groups.name}, so pretraining would see what "
                f'"group_by" holds out. Loop over {groups.name} instead, or start from a model saved without them.'
            )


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
