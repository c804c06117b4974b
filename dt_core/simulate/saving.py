"""The `simulate` command: a generator's data as files that the loaders read."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np

from dt_core.errors import InputError, shape_text, unknown
from dt_core.files import whole_file
from dt_core.simulate.generators import GENERATORS
from dt_core.simulate.time_series import TimeSeries, time_series

_SMALLEST = {"size": 6, "trials": 3, "blocks": 3, "seed": 0, "events": 10}
_TYPES: dict[type, tuple[tuple[type, ...], str]] = {
    int: ((int,), "a whole number from {} up"),
    float: ((int, float), "a number from {} up"),
    str: ((str,), "a word"),
    bool: ((bool,), "true or false"),
}


def simulate_to_file(kind: str, path: Path, options: dict[str, Any]) -> str:
    """Returns what was written, in words."""
    generate: Any = GENERATORS.get(kind, time_series)
    parameters = inspect.signature(generate).parameters
    for name, value in options.items():
        if name not in parameters:
            raise unknown(f"{kind} option", name, parameters)
        usual = type(parameters[name].default)
        (allowed, words), smallest = _TYPES[usual], _SMALLEST.get(name, int(usual is int))
        if type(value) not in allowed or (usual is not str and value < smallest):
            raise InputError(f"{name} must be {words.format(smallest)}, not {value!r}.")
    suffix = ".npz" if kind in GENERATORS else ".csv"
    if path.suffix != suffix:
        raise InputError(f"{path}: this simulated data is saved as {suffix}. Give a name that ends so.")
    paths = [path] if kind in GENERATORS else [path.with_stem(f"{path.stem}_{name}") for name in TimeSeries._fields]
    if taken := next(filter(Path.exists, paths), None):
        raise InputError(f"{taken} exists already. Give another name.")
    simulated = generate(**options)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(simulated, TimeSeries):
        for own, table in zip(paths, simulated, strict=True):
            with whole_file(own) as partial:
                table.to_csv(partial, index=False)
        return f"{', '.join(map(str, paths))}: {len(simulated.events)} simulated events, and their true curves"
    samples, attributes, axes = simulated
    with whole_file(path) as partial:
        np.savez(partial, samples=samples, **attributes, **{key: axes[key] for key in axes.keys() & {"times"}})
    return f"{path}: {shape_text(samples.shape)} simulated values, samples first"
