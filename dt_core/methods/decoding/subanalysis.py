"""What decoding adds to a sub-analysis: the inputs of its steps, and the weights that a network starts from."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from dt_core.data.atlas import regions_of
from dt_core.data.dataset import column, complete_column
from dt_core.data.parts import Layout
from dt_core.data.selection import value_key
from dt_core.errors import InputError, located
from dt_core.job.schema import Settings
from dt_core.machine import require_room
from dt_core.methods.decoding.pipelines import Pipeline
from dt_core.methods.decoding.usable import Unlabelled
from dt_core.models.estimator import InitialWeights
from dt_core.names import WINDOW_START, as_list
from dt_core.planning.subanalysis import SubAnalysis, lay_out
from dt_core.planning.subsets import Subset
from dt_core.spaces.places import NO_FEATURE
from dt_core.splits.confounds import Levels, confound_levels, confound_matrix
from dt_core.splits.design import Design
from dt_core.splits.evidence import clustering, streakiness, whitened
from dt_core.splits.feasibility import check_split
from dt_core.splits.labelled import Labelled
from dt_core.splits.permutations import make_permuter
from dt_core.splits.roles import Finding, Roles, Units
from dt_core.splits.schemes import inner_splits
from dt_core.splits.structure import find_roles
from dt_core.steps.covariances import log_power
from dt_core.steps.fitted import FittedStep, StepInputs
from dt_core.steps.running import layout_after

_PLACES_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class DecodingSubAnalysis(SubAnalysis):
    step_inputs: StepInputs
    confound_levels: Levels
    dependent_units: np.ndarray | None  # per sample, if a regression's own choice of penalty must keep them whole
    decided_by: np.ndarray | None  # per sample: those with one number get one prediction
    unlabelled: Unlabelled | None
    initial_weights: InitialWeights | None = None

    def arrays_read(self) -> list[np.ndarray | None]:
        weights = self.initial_weights.values if self.initial_weights else None
        return [self.step_inputs.regions, weights, *super().arrays_read()]

    def model_layout(self, pipeline: Pipeline) -> Layout:
        """What the model sees, after the steps. In a map, steps could ask too much of the smallest place."""
        layout, places = self.part.layout, self.places
        if places is not None:
            place = len(places) // 2
            if not pipeline.only_scales or pipeline.estimator.is_network:
                starts = range(0, len(places), _PLACES_AT_ONCE)
                sizes = [(places.members(start, start + _PLACES_AT_ONCE) != NO_FEATURE).sum(axis=1) for start in starts]
                place = int(np.argmin(np.concatenate(sizes)))
            layout = places.layout_at(place)
        n_train = min(len(split.train) for folds in self.splits for split in folds)
        with located("analysis.scaling_per" if pipeline.only_scales else "analysis.steps"):
            return layout_after(pipeline.steps, layout, self.step_inputs, n_train)


def lay_out_decoding(index: int, subset: Subset, settings: Settings, pipelines: list[Pipeline]) -> DecodingSubAnalysis:
    part, steps = subset.part, [step for pipeline in pipelines for step in pipeline.steps]
    handled = [*(name for step in steps for name in step.confounds), *as_list(settings.get("score_by"))]
    find = partial(_find_roles, settings=settings, handled=handled, reads_power=pipelines[0].reads_power)
    loop = lay_out(index, subset, settings, needs_validation=pipelines[0].estimator.needs_validation, find=find)
    if all(pipeline.is_kept_by_split for pipeline in pipelines):
        loop = _permuting_within_folds(loop, settings)
    with located("analysis.steps"):
        names, named = (
            [name for step in steps for name in step.confounds],
            {name for step in steps for name in step.categories},
        )
        levels = confound_levels(part.attributes, names, loop.roles, named)
        for name in (name for step in steps for name in step.batches):
            complete_column(part.attributes, name)
            levels.setdefault(name, [])
        owners = np.array([name for name, categories in levels.items() for _ in categories or [name]])
        inputs = StepInputs(
            loop.design.target,
            confound_matrix(part.attributes, levels),
            {name: owners == name for name in levels},
            _pseudo_trial_cells(loop, settings),
            regions_of(subset.atlases[""], part.layout)[0] if subset.atlases and loop.places is None else None,
            loop.design.groups,
            {
                step.name: _summed_up(step, subset, loop.design, levels)
                for step in {each.name: each for each in steps if each.sees_whole_groups}.values()
            },
            tuple(np.bincount(loop.design.strata).tolist()),
        )
        splits, roles = loop.splits[0], loop.roles
        matched = {name for step in steps if step.matches for name in step.confounds}
        is_linear = all(pipeline.is_linear for pipeline in pipelines)
        for step in {repr(step): step for step in steps}.values():
            is_safe = is_linear or matched.issuperset(step.confounds)
            for warning in step.check_design(loop.design, splits, inputs, is_linear=is_safe):
                roles = roles.noting(Finding(warning, np.nan, "", is_warning=True))
    for pipeline in pipelines:
        size = len(loop.design.labels) * pipeline.estimator.bytes_per_sample(loop.design.target)
        require_room(
            size, f"this model of {loop.design.target.n_outputs:,} classes", 'Use "ridge", "LDA" or "LinearSVM".'
        )
    if (size := max(step.trials_per_sample for step in steps)) > 1:
        for split in chain(*loop.splits):
            check_split(split, loop.design, size, inputs.cells)
    with located("analysis.tune"):
        for split in loop.splits[0] if len(pipelines) > 1 else ():
            inner_splits(loop.design, split, loop.scheme.validation_share, loop.random("check"))
    return DecodingSubAnalysis(
        **vars(replace(loop, roles=roles)),
        step_inputs=inputs,
        confound_levels=levels,
        dependent_units=_dependent_units(loop),
        unlabelled=Unlabelled.of(subset, loop.design, levels, settings),
        decided_by=loop.roles.decided.codes if loop.roles.decided else None,
    )


def _find_roles(
    samples: Labelled, roles: Roles, groups: Units | None, *, settings: Settings, handled: list[str], reads_power: bool
) -> Roles:
    """Epochs that are alike in power have nothing in common point by point, so the search is given their power."""
    part = samples.part
    has_times = {"channel", "time"} <= set(part.layout.axes.names or ())
    if has_times and (reads_power or WINDOW_START in part.attributes):
        power, layout = log_power(part.matrix(), part.layout)
        samples = replace(samples, part=replace(part, matrix=lambda: power, layout=layout))
    return find_roles(samples, roles, groups, settings, handled)


def _permuting_within_folds(loop: SubAnalysis, settings: Settings) -> SubAnalysis:
    """New folds would each need their own tangent space or autoencoder. These stay stratified, so p stays exact."""
    design, scheme, splits = loop.design, loop.scheme, loop.splits[0]
    is_plain = design.groups is None and not (
        loop.roles.change_design or loop.roles.subjects or scheme.validation_share
    )
    if not (is_plain and loop.permuter and scheme.kind == "kfold" and len(loop.splits) == 1):
        return loop
    if (
        settings["permutations"].keys() != {"n"}
        or min(len(split.test) for split in splits) < 4 * design.target.n_outputs
    ):
        return loop
    folds = np.empty(len(design.labels), int)
    for number, split in enumerate(splits):
        folds[split.test] = number
    spec, attributes = settings["permutations"] | {"within": "fold"}, pd.DataFrame({"fold": folds})
    permuter = make_permuter(design, attributes, Roles(), spec, loop.permuter.seed)
    return replace(loop, permuter=permuter, scheme=replace(scheme, is_kept=True))


def _summed_up(step: FittedStep, subset: Subset, design: Design, levels: Levels) -> np.ndarray:
    """Contrasts and cross-decoding leave samples out of training that such a step still needs."""
    if design.groups is None or not design.group_by:
        raise InputError(f'{step.name} is fitted on the runs that are trained on, so it needs "group_by".')
    if design.new is not None:
        raise InputError(f'{step.name} would see the values that "test_on_new" keeps out of training.')
    whole = subset.part.whole
    keys = [column(whole.attributes, name) for name in design.group_by]
    known = pd.Series(design.groups, subset.part.attributes.index).reindex(whole.attributes.index)
    groups = known.groupby(keys, dropna=False).transform("max").fillna(-1).to_numpy(int)
    groups = np.where(whole.attributes.index.isin(subset.holdout_rows), -1, groups)
    coded = {
        name: pd.Index(levels[name] or []).get_indexer(pd.Index(column(whole.attributes, name).map(value_key)))
        for name in step.categories
    }
    return step.sum_up(whole.matrix(), whole.attributes.assign(**coded), groups, len(design.group_names))


def _dependent_units(loop: SubAnalysis) -> np.ndarray | None:
    design = loop.design
    if design.target.is_categorical or not (design.order or design.groups is not None):
        return None
    if design.order:
        return design.order.stretches
    labels = whitened(design.labels[:, None])
    return design.groups if max(clustering(labels, np.asarray(design.groups)), streakiness(labels)) > 2.5 else None


def _pseudo_trial_cells(loop: SubAnalysis, settings: Settings) -> np.ndarray:
    """Trials of different subjects, or that are scored apart, are never averaged together."""
    names = [*loop.roles.subjects, *as_list(settings.get("score_by"))]
    if not names or "steps" not in settings:
        return np.zeros(len(loop.design.labels), np.intp)
    codes = np.column_stack([pd.factorize(complete_column(loop.part.attributes, name))[0] for name in names])
    return np.unique(codes, axis=0, return_inverse=True)[1].ravel()
