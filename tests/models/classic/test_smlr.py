import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from support import analysis, blobs, classic, first_fit


def fit(data, lm, **settings):
    plan = analysis(data, classic("SMLR", lm=lm), **settings).plan()
    first = first_fit(plan)
    data, rule = first.data, first.fitted
    assert not rule.warnings
    matrix = data.fold.matrix(data.train.rows)
    return np.column_stack([matrix, np.ones(len(matrix))]), data.train, np.vstack([rule.weights, rule.intercept])


@pytest.mark.parametrize("lm", [0.1, 5])
@pytest.mark.parametrize(("n", "features", "classes"), [(60, 700, 3), (400, 10, 2), (150, 60, 8)])
@pytest.mark.parametrize("scaling", ["standardize", "map_range"])
def test_optimality_conditions(n, features, classes, lm, scaling):
    samples, attributes = blobs(n, features, classes, runs=0, effect=0.3)
    attributes["category"][::5] = "a"
    matrix, train, weights = fit((samples, attributes), lm, scaling_method=scaling)
    errors = softmax(matrix @ weights, axis=1) - np.eye(classes)[train.labels]
    gradient = matrix.T @ (errors * train.weights[:, None]) / (lm / 2)
    assert np.abs(gradient[weights == 0]).max(initial=0) < 1.012
    np.testing.assert_allclose(gradient[weights != 0], -np.sign(weights[weights != 0]), atol=0.012)


def test_equals_scikit_learn_run_to_convergence():
    matrix, train, weights = fit(blobs(75, 30, runs=0, effect=0.3), lm=1)
    saga = LogisticRegression(alpha=0.5, l1_ratio=1, solver="saga", fit_intercept=False, tol=1e-9, max_iter=10**6)
    saga.fit(matrix, train.labels)

    def objective(w):
        return -log_softmax(matrix @ w, axis=1)[np.arange(len(matrix)), train.labels].sum() + np.abs(w).sum() / 2

    assert objective(weights) == pytest.approx(objective(saga.coef_.T), rel=1e-4)
    np.testing.assert_allclose(softmax(matrix @ weights, axis=1), saga.predict_proba(matrix), atol=0.005)
