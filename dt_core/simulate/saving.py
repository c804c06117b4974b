"""The `simulate` command: a generator's data as a .npz that the npy loader reads."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np

from dt_core.errors import InputError, unknown
from dt_core.files import whole_file
from dt_core.simulate.generators import GENERATORS

_SMALLEST = {"size": 6, "trials": 3, "blocks": 3, "seed": 0, "effect": 0}


def simulate_to_file(kind: str, path: Path, options: dict[str, Any]) -> tuple[int, ...]:
    """Returns the samples' shape."""
    generate: Any = GENERATORS[kind]
    parameters = inspect.signature(generate).parameters
    for name, value in options.items():
        if name not in parameters:
            raise unknown(f"{kind} option", name, parameters)
        whole, smallest = isinstance(parameters[name].default, int), _SMALLEST.get(name, 1)
        if not isinstance(value, int if whole else int | float) or value < smallest:
            raise InputError(f"{name} must be a {'whole ' * whole}number from {smallest} up, not {value!r}.")
    if path.suffix != ".npz":
        raise InputError(f"{path}: simulated data is saved as .npz. Give a name that ends so.")
    if path.exists():
        raise InputError(f"{path} exists already. Give another name.")
    samples, attributes, axes = generate(**options)
    times = {"times": axes["times"]} if "times" in axes else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    with whole_file(path) as partial:
        np.savez(partial, samples=samples, **attributes, **times)
    return samples.shape
