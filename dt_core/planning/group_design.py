"""The regressors of a test across subjects: what is tested, and what is adjusted for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dt_core.data.dataset import column
from dt_core.data.selection import ordered_values
from dt_core.errors import InputError, listing, located
from dt_core.job.schema import Settings
from dt_core.names import as_list
from dt_core.splits.confounds import is_code


@dataclass(frozen=True, eq=False)
class GroupDesign:
    is_complete: np.ndarray  # per subject: whether it has every attribute. The others have rows for those only
    tested: np.ndarray | None
    covariates: np.ndarray
    effect: str  # completes "The score"


def group_design(subjects: Sequence[pd.DataFrame], options: Settings) -> GroupDesign:
    """`subjects` has each one's attributes, a row for each of its samples."""
    names = list(dict.fromkeys([*as_list(options.get("test")), *as_list(options.get("covariates"))]))
    with located("analysis.group_test"):
        table = pd.DataFrame(
            {name: [_one_value(own, name) for own in subjects] for name in names}, range(len(subjects))
        )
        is_complete, table = table.notna().all(axis=1).to_numpy(), table.dropna().infer_objects()
        tested, effect = _tested(table.pop(options["test"])) if "test" in options else (None, "")
        columns = [
            pd.get_dummies(values, drop_first=True) if values.dtype.kind not in "iuf" or is_code(values) else values
            for _, values in table.items()
        ]
        covariates = np.column_stack([np.empty((len(table), 0)), *columns]).astype(float)
        others = np.column_stack([np.ones(len(table)), covariates])
        if names and len(table) < others.shape[1] + 3:
            raise InputError(f"{len(table)} subjects have {listing(names)}, which is too few for this test.")
        if tested is not None and np.allclose(others @ np.linalg.lstsq(others, tested)[0], tested):
            raise InputError(f'the covariates determine "{options["test"]}" exactly, so it cannot be tested.')
    return GroupDesign(is_complete, tested, covariates, effect)


def _one_value(attributes: pd.DataFrame, name: str) -> object:
    if len(values := column(attributes, name).dropna().unique()) > 1:
        raise InputError(f'"{name}" must have one value for each subject, but one has {listing(values, 4)}.')
    return values[0] if len(values) else np.nan


def _tested(values: pd.Series) -> tuple[np.ndarray, str]:
    levels = ordered_values(values)
    if len(levels) == 2:
        effect = f"differed by {values.name} (a positive t means higher for {levels[1]} than for {levels[0]})"
        return (values == levels[1]).to_numpy(float), effect
    if len(levels) < 2 or values.dtype.kind not in "iuf":
        raise InputError(
            f'"{values.name}" must be a number or two groups, but it is {listing(levels, 5)}. Use "select".'
        )
    return values.to_numpy(float), f"went with {values.name} (a positive t means that they rise together)"
