"""Held-out errors without what their own past predicts, for tests over stretches of one series.

Two series that drift are correlated by chance, and stay so from one stretch to the next. Their innovations are not.
"""

import numpy as np

_MOST_LAGS = 16
_AUTOCORRELATED = 0.1


def innovations(errors: np.ndarray, times: np.ndarray, pieces: np.ndarray) -> np.ndarray | None:
    """`errors` is models × responses, and the first model's sets the filter. None if they are independent as they are.

    `pieces` numbers each unbroken run of responses. The first few of each have no past, and get 0.
    """
    order = np.lexsort((times, pieces))
    errors, pieces = errors[:, order], pieces[order]
    n_lags = int(np.clip(np.median(np.unique(pieces, return_counts=True)[1]) // 5, 1, _MOST_LAGS))
    later = n_lags + np.flatnonzero(pieces[n_lags:] == pieces[:-n_lags])
    if len(later) < 5 * n_lags:
        return None
    past = later[:, None] - np.arange(1, n_lags + 1)
    coefficients = np.linalg.lstsq(errors[0, past], errors[0, later])[0]
    if coefficients.sum() < max(_AUTOCORRELATED, 2 * np.sqrt(n_lags / len(later))):
        return None
    whitened = np.zeros(errors.shape)
    for own, model in zip(whitened, errors, strict=True):
        own[order[later]] = model[later] - model[past] @ coefficients
    return whitened
