"""The `select` language: which samples meet conditions on their attributes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.dataset import column
from dt_core.errors import InputError, listing, located, note, unknown
from dt_core.names import natural_key


def value_key(value: object) -> str:
    """Equal for values that people mean to be equal: 1, 1.0, "1", "01" and true."""
    if isinstance(value, str):
        text = value.strip()
        return str(int(text)) if text.isdecimal() and len(text) < 100 else text
    if isinstance(value, int | float | np.number | np.bool_) and float(value).is_integer():
        return str(int(value))
    return str(value)


def ordered_values(values: pd.Series) -> list[Any]:
    """The distinct values, numbers by size and text in natural order."""
    distinct = values.dropna().drop_duplicates().tolist()
    return sorted(distinct) if pd.api.types.is_numeric_dtype(values) else sorted(distinct, key=natural_key)


def selected(attributes: pd.DataFrame, conditions: Mapping[str, Any], *, strict: bool = True) -> np.ndarray:
    """Which samples meet every condition. If `strict`, a value that no sample has is a mistake."""
    keep = np.ones(len(attributes), bool)
    for name, condition in conditions.items():
        values = column(attributes, name)
        with located(name):
            keep &= _meets(values, condition, strict)
    if strict and not keep.any():
        raise InputError(f"no sample meets all of the conditions on {listing(conditions)}.")
    return keep


def _meets(values: pd.Series, condition: Any, strict: bool) -> np.ndarray:
    if not isinstance(condition, Mapping):
        return _is_among(values, condition, strict)
    keep = values.notna().to_numpy()
    if "not" in condition:
        keep = keep & ~_is_among(values, condition["not"], strict)
    if "min" in condition or "max" in condition:
        if not pd.api.types.is_numeric_dtype(values):
            raise InputError(f"min and max need numbers, but it holds {listing(ordered_values(values), 5)}.")
        inside = values.between(condition.get("min", -np.inf), condition.get("max", np.inf))
        keep = keep & inside.to_numpy(bool, na_value=False)
    return keep


def _is_among(values: pd.Series, wanted: Any, strict: bool) -> np.ndarray:
    return values.isin(matching_values(values, wanted, strict=strict)).to_numpy(bool)


def matching_values(values: pd.Series, wanted: Any, *, strict: bool) -> list[Any]:
    present = ordered_values(values)
    keys = [value_key(value) for value in present]
    chosen = []
    for value in wanted if isinstance(wanted, list) else [wanted]:
        key = value_key(value)
        matches = [known for known, its_key in zip(present, keys, strict=True) if its_key == key]
        if strict and not matches:
            raise unknown("value", value, present)
        chosen += matches
    spellings = {value.casefold() for value in chosen if isinstance(value, str) and len(value) > 1}
    if missed := [value for value in present if str(value).casefold() in spellings and value not in chosen]:
        note(
            f"{values.name} also has {listing(missed)}, in another letter case, which is not matched.", is_warning=True
        )
    return chosen
