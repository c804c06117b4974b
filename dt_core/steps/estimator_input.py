"""Whether a scikit-learn estimator of the user's takes each sample as one row, or as channels × times."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

_FOR_EPOCHS = ("mne", "pyriemann", "braindecode")


def wants_epochs(estimator: Any) -> bool | None:
    """None if neither its tags nor its library say."""
    from sklearn.preprocessing import FunctionTransformer
    from sklearn.utils import get_tags

    for parts in ("steps", "transformer_list"):
        inner = [part for _, part in getattr(estimator, parts, ()) if hasattr(part, "fit")]
        if inner:
            return wants_epochs(inner[0])
    libraries = {kind.__module__.partition(".")[0] for kind in type(estimator).__mro__}
    if libraries.intersection(_FOR_EPOCHS):
        return True
    if hasattr(getattr(estimator, "estimator", None), "fit"):
        return wants_epochs(estimator.estimator)
    if isinstance(estimator, FunctionTransformer) or not hasattr(estimator, "__sklearn_tags__"):
        return None
    if type(estimator).__module__.startswith("sklearn."):
        return False
    return get_tags(estimator).input_tags.three_d_array or None


def without_mne_chatter() -> AbstractContextManager:
    """Its transformers print several lines for every fit."""
    return sys.modules["mne"].use_log_level("WARNING") if "mne" in sys.modules else nullcontext()
