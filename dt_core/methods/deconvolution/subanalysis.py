"""Lays out a loop value of a CDR job. Only responses are split; the events ride along whole."""

from dataclasses import dataclass, replace

import numpy as np

from dt_core.errors import InputError, listing, located
from dt_core.job.rules import named_groups
from dt_core.job.schema import Settings
from dt_core.machine import require_room
from dt_core.methods.deconvolution.columns import Encoder
from dt_core.methods.deconvolution.inputs import Inputs
from dt_core.methods.deconvolution.spec import DeconvolutionSpec
from dt_core.methods.deconvolution.timeline import Timeline
from dt_core.planning.subanalysis import SubAnalysis, lay_out
from dt_core.planning.subsets import Subset
from dt_core.splits.roles import Roles

_OWN_GROUPS = "series or stretch"


@dataclass(frozen=True, eq=False)
class TimedSubAnalysis(SubAnalysis):
    timeline: Timeline
    units: np.ndarray  # per response: what its tests and bands take as independent


def lay_out_timeline(index: int, subset: Subset, settings: Settings, spec: DeconvolutionSpec) -> TimedSubAnalysis:
    part = subset.part
    with located("data"):
        timeline = Timeline(part.attributes, part.matrix(), part.layout.axes)
    units = timeline.units()
    if not named_groups(settings):
        if "group_by" not in settings:
            _require_plain_series(timeline, subset.roles, part.layout.axes.series or ())
        folds = timeline.units(settings["folds"], settings["folds"]) if "folds" in settings else units
        subset = replace(subset, part=replace(part, attributes=part.attributes.assign(**{_OWN_GROUPS: folds})))
        settings = {**settings, "group_by": None if subset.sides else _OWN_GROUPS}
    loop = replace(lay_out(index, subset, settings), part=part)
    if loop.design.groups is not None and loop.design.grouped_by != _OWN_GROUPS:
        units = loop.design.groups
    inputs = Inputs(spec, timeline, loop.design.trainable, Encoder())
    kernels = [each.kernel for each in spec.formula.convolutions()]
    bases = max((kernel.option("bases") for kernel in kernels if kernel.family in ("LCG", "Spline")), default=0)
    width = inputs.predictors.shape[1]
    n_values = len(timeline.times) * width * max(bases, 32) + 4 * (width * max(bases, 4)) ** 2
    require_room(8 * n_values, f"a formula with {width:,} curves", "Use fewer predictors, levels or bases.")
    inputs.check()
    return TimedSubAnalysis(**vars(loop), timeline=timeline, units=units)


def _require_plain_series(timeline: Timeline, roles: Roles, series: tuple[str, ...]) -> None:
    table, n_series = timeline.responses, len(np.unique(timeline.series))
    varying = [name for name in table if name.casefold() in map(str.casefold, series) and table[name].nunique() > 1]
    wider = [name for name in roles.dividing(table, "time") if table[name].nunique() < n_series]
    if len(shared := list(dict.fromkeys(varying + wider))) > 1:
        raise InputError(
            f"analysis.group_by: is needed, because series share their {listing(shared)}, and so are not independent. "
            f'Name what the predictors belong to, such as the text that was read: "group_by": "{shared[-1]}".'
        )
