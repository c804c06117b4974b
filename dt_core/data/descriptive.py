"""Tells a table's measurements from its columns that describe a trial, such as a trigger code or a reaction time."""

import re

import numpy as np
import pandas as pd

from dt_core.errors import listing, note

_DESCRIBING = re.compile(
    r"(rt|(reaction|response)[ _.-]?times?|trig(ger)?|marker|code|event|stim(ulus)?|onset|duration|time(stamp)?"
    r"|resp(onse)?|button|correct|acc(uracy)?|cond(ition)?|label|target|class|category)"
    r"s?([ _.-]?(id|code|type|value|ms|s|sec))?",
    re.I,
)
_FEWEST_ALIKE, _MOST, _SAME_SIZE, _ROWS_PROBED = 4, 2 / 3, 4, 200


def is_describing_name(name: str) -> bool:
    return _DESCRIBING.fullmatch(name) is not None


def odd_columns(table: pd.DataFrame) -> list[str]:
    """Where most columns are like channels, of one kind and size: those that are not.

    A table of measures in different units has none.
    """
    values = table.iloc[:: max(1, len(table) // _ROWS_PROBED)].to_numpy(float)
    known = np.isfinite(values)
    values = np.where(known, values, values[known.argmax(axis=0), np.arange(values.shape[1])])
    spreads = np.nan_to_num(np.where(known.any(axis=0), values, 0).std(axis=0))
    if not (varies := spreads > 0).any():
        return []
    names, values, spreads = table.columns[varies], values[:, varies], spreads[varies]
    is_sized = np.abs(np.log(spreads / np.median(spreads))) < np.log(_SAME_SIZE)
    is_whole, is_signed = (values % 1 == 0).all(axis=0), (values < 0).any(axis=0)
    stems = names.str.replace(r"\d+", "#", regex=True)
    in_series = np.asarray(stems == stems.value_counts().idxmax())
    has_series = in_series.sum() >= max(_FEWEST_ALIKE, _MOST * len(names))
    if not has_series and is_sized.sum() < max(_FEWEST_ALIKE, _MOST * len(names)):
        return []
    is_code = is_whole & (is_whole.mean() <= 1 - _MOST)
    is_amount = ~is_signed & (is_signed.mean() >= _MOST)
    is_odd = (is_code | is_amount | ~is_sized) & ~in_series if has_series else is_code | (is_amount & ~is_sized)
    if has_series and len(strays := names[~in_series & ~is_odd]):
        note(
            f'Also used as features: {listing(strays, 8)}. If they describe the trials, list them in "attributes".',
            is_warning=True,
        )
    return list(names[is_odd])
