"""The betas of an SPM first-level model, a sample for each condition and run."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.loading import find_loader
from dt_core.data.matlab import read_matlab
from dt_core.errors import InputError, counted, note

_CONDITION = re.compile(r"Sn\((\d+)\) (.+)\*bf\(1\)")
_MODULATOR = re.compile(r".+x.+\^\d+")  # as SPM names one: facexrt^1


def load_spm(path: str, mask: str | None = None) -> tuple[np.ndarray, pd.DataFrame, dict[str, Any]]:
    """`path` is an SPM.mat, with its images beside it. `mask` takes the place of the model's own."""
    model, folder = read_matlab(path).get("SPM"), Path(path).parent
    if not isinstance(model, dict) or "xX" not in model:
        raise InputError("this holds no SPM model.")
    if "Vbeta" not in model:
        raise InputError("this model was specified, but not estimated. Run Estimate in SPM.")
    rows, images, names = [], [], np.atleast_1d(model["xX"]["name"])
    for name, image in zip(names, np.atleast_1d(model["Vbeta"]["fname"]), strict=True):
        if (found := _CONDITION.fullmatch(name)) and not _MODULATOR.fullmatch(found[2]):
            rows.append({"condition": found[2], "run": int(found[1])})
            images.append(str(folder / _file_name(image)))
    if not rows:
        raise InputError('none of its regressors is named like "Sn(1) face*bf(1)", so it is no first-level model.')
    note(f"Left out {counted(len(names) - len(rows), 'beta')} of constants, confounds, modulators and derivatives.")
    own_mask = folder / _file_name(model.get("VM", {}).get("fname", "mask.nii"))
    samples, _, axes = find_loader("nifti", Path()).function()(
        images, mask or (str(own_mask) if own_mask.is_file() else None)
    )
    is_empty = ~np.nan_to_num(samples).any(axis=1)  # SPM writes zeros for a condition with no event in a run
    if is_empty.any():
        note(f"{path}: left out {counted(is_empty.sum(), 'beta')} that SPM could not estimate.")
    return samples[~is_empty], pd.DataFrame(rows)[~is_empty], axes


def _file_name(stated: str) -> str:
    """The model may have been estimated on another machine."""
    return re.split(r"[/\\]", stated)[-1]
