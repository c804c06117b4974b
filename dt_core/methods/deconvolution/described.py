"""Adds descriptions of the stimuli to a timeline's events, as columns that a formula can name."""

from dataclasses import replace

import numpy as np

from dt_core.data.parts import Part
from dt_core.errors import InputError, located
from dt_core.job.schema import Settings
from dt_core.stimuli.description import Stimuli
from dt_core.stimuli.sources import Describer

_MOST_COLUMNS = 100


def with_descriptions(part: Part, features: Settings, describe: Describer) -> Part:
    """A description of one number takes its own name. One of several has `name_1`, `name_2` and so on."""
    axes, columns = part.layout.axes, dict[str, np.ndarray]()
    assert axes.events is not None
    events = axes.events.reset_index(drop=True)
    in_time = events.sort_values("time", kind="stable")
    texts = (
        in_time.groupby(list(axes.series), sort=False).ngroup().to_numpy()
        if axes.series
        else np.zeros(len(events), int)
    )
    for name, source in features.items():
        with located("model"):
            found = describe(name, source | {"untrained": False}, Stimuli(in_time, np.zeros(len(events), bool), texts))
        if len(found) > 1 or found[0].distinct.shape[1] > _MOST_COLUMNS:
            raise InputError(
                f'model.features.{name}: a formula takes one layer, of up to {_MOST_COLUMNS} numbers. Give "layers" '
                'and "components".'
            )
        values = found[0].values[np.argsort(in_time.index)].T.astype(float)
        columns |= (
            {name: values[0]} if len(values) == 1 else {f"{name}_{n}": own for n, own in enumerate(values, start=1)}
        )
    if taken := [name for name in columns if name.casefold() in map(str.casefold, events)]:
        raise InputError(f'model.features: the events have a column "{taken[0]}" already. Use another name.')
    return replace(part, layout=replace(part.layout, axes=replace(axes, events=axes.events.assign(**columns))))
