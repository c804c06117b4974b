"""An fMRI run's nuisance regressors, from a table or by one of nilearn's strategies for fMRIPrep."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.tables import numbered_columns, read_table, require_numbers
from dt_core.errors import InputError, import_extra, located, note, require_known, unknown
from dt_core.names import as_list

_MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


def read_confounds(spec: str | Mapping[str, Any], image: str, n_volumes: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Volumes × regressors, and a mask of the volumes that are not censored."""
    spec = spec if isinstance(spec, Mapping) else {"path": spec}
    with located("confounds"):
        table, kept = _by_strategy(dict(spec), image) if "strategy" in spec else _from_table(spec)
        if len(table) != n_volumes:
            raise InputError(f"there are {len(table)} rows, but {Path(image).name} has {n_volumes} volumes.")
    is_kept = np.ones(n_volumes, bool) if kept is None else np.isin(np.arange(n_volumes), kept)
    # A derivative has no value at the first volume.
    return table.fillna(table.mean()).fillna(0).astype(float), is_kept


def _from_table(spec: Mapping[str, Any]) -> tuple[pd.DataFrame, np.ndarray]:
    """Volumes that fMRIPrep marks as taken before the signal was steady are always censored."""
    require_known("key", spec, ("path", "columns", "strategy"))
    if not isinstance(path := spec.get("path"), str):
        raise InputError('give one "path" for each image, or a "strategy".')
    with located(Path(path).name):
        table = read_table(path, numbered_columns(path))
        # fMRIPrep offers hundreds of columns, which are not meant to be used together.
        patterns = spec.get("columns", _MOTION if "framewise_displacement" in table else ["*"])
        names = []
        for pattern in as_list(patterns):
            if not (matching := [name for name in table if fnmatchcase(name.lower(), pattern.lower())]):
                if "*" not in pattern:  # a run may well have no motion_outlier*
                    raise unknown("column", pattern, table.columns)
                note(f'{Path(path).name} has no column like "{pattern}".')
            names += matching
        for name in names:
            require_numbers(table[name])
    if patterns is _MOTION:
        note("Of fMRIPrep's confounds, the six of motion are used.")
    return table[list(dict.fromkeys(names))], np.flatnonzero(~table.filter(regex="^non_steady_state").any(axis=1))


def _by_strategy(options: dict[str, Any], image: str) -> tuple[pd.DataFrame, np.ndarray | None]:
    fmriprep, strategy = import_extra("nilearn.interfaces.fmriprep", "fmri"), options.pop("strategy")
    try:
        if isinstance(strategy, str):
            return fmriprep.load_confounds_strategy(image, strategy, **options)
        return fmriprep.load_confounds(image, tuple(strategy), **options)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"nilearn says: {error}") from error
