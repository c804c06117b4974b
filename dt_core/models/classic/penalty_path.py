"""A scikit-learn regressor whose penalty is chosen by cross-validation within the training set."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import Lasso
from sklearn.svm import SVR

from dt_core.models.classic.general import SklearnEstimator
from dt_core.models.classic.ridge_path import PENALTIES
from dt_core.models.estimator import Fitted, TrainingData

_PATIENCE = 2


class SelfTuned(SklearnEstimator):
    """It goes from the strongest penalty down, until the error has risen twice. No unit matters to the path."""

    def __init__(self, template: Any, fixed: set[str]) -> None:
        """`fixed` are the parameters that the job gave."""
        super().__init__(template, classifies=False)
        self._fixed = fixed

    def fit(self, data: TrainingData) -> Fitted:
        matrix, values, folds = data.fold.matrix(data.train.rows), data.train.labels, data.train.inner_folds()
        tried, errors = [], []
        models = [clone(self._template) for _ in range(folds.max() + 1)]
        for params in self._path(matrix - matrix.mean(axis=0), values - values.mean()):
            tried.append(params)
            errors.append(
                sum(
                    _error(model.set_params(**params), matrix, values, folds == fold)
                    for fold, model in enumerate(models)
                )
            )
            if min(errors[-_PATIENCE:]) > 1.001 * min(errors) and len(errors) > 2 * _PATIENCE:
                break
        return SklearnEstimator(clone(self._template).set_params(**tried[np.argmin(errors)]), classifies=False).fit(
            data
        )

    def _path(self, centred: np.ndarray, values: np.ndarray) -> Iterator[dict[str, Any]]:
        spread, energy = values.std() or 1.0, np.square(centred).sum() or 1.0
        if isinstance(self._template, Lasso):
            strongest = np.abs(values @ centred).max() / len(values) or 1.0
            return ({"alpha": strongest * 10 ** (-step / 4), "warm_start": True} for step in range(13))
        if isinstance(self._template, SVR):
            in_unit = {key: getattr(self._template, key) * spread for key in {"epsilon", "tol"} - self._fixed}
            size = energy / len(values) if self._template.kernel == "linear" else 1.0
            return ({"C": spread / size * 10 ** (step / 2), **in_unit} for step in range(-3, 5))
        return ({"alpha": penalty * energy / min(centred.shape)} for penalty in PENALTIES)


def _error(model: Any, matrix: np.ndarray, values: np.ndarray, is_test: np.ndarray) -> float:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the final fit reports its own
        model.fit(matrix[~is_test], values[~is_test])
    return float(np.square(model.predict(matrix[is_test]) - values[is_test]).sum())
