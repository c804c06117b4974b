"""MATLAB files, v4 to v7.3."""

import warnings
from collections.abc import Sequence

from dt_core.data.variables import Loaded, arrange, flatten, wanted_names


def load_mat(
    path: str,
    samples: str | None = None,
    attributes: str | Sequence[str] | None = None,
    sample_axis: int | None = None,
    axes: Sequence[str] | None = None,
    times: str | Sequence[float] | None = None,
) -> Loaded:
    """`samples`, `attributes` and `times` name variables, with dots for a struct's fields."""
    import pymatreader

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about MATLAB objects, which matter only if the job names one
        present = [entry[0] for entry in pymatreader.whosmat(path)]
        content = pymatreader.read_mat(path, wanted_names(samples, attributes, times, present))
    return arrange(dict(flatten(content)), samples, attributes, sample_axis, axes, times)
