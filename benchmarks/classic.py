"""SVM and SMLR beside scikit-learn, on the simulated benchmark data."""

import warnings
from collections.abc import Iterator

import numpy as np
from harness import Comparison, analysis_of, apart, timed, whole_command

from dt_core.simulate.generators import benchmark

RANDOM_SPLITS = {"classify_over": "category", "xval_type": "single", "train_val_test": [80, 0, 20]}
SVM = {"classifier": {"classifier_type": "SVM"}}
SMLR = {"classifier": {"classifier_type": "SMLR"}}


def _ours(features, per_class, model, nits):
    analysis = analysis_of(*benchmark(features, per_class)[:2], model, {**RANDOM_SPLITS, "nits": nits})
    analysis.run()
    seconds, summary = timed(lambda: analysis.run().summary, repeats=5)
    splits = [(folds[0].train, folds[0].test) for folds in analysis.plan().loops[0].splits]
    return seconds, summary.set_index("metric")["value"]["accuracy"], splits


def _svc(splits):
    from joblib.externals.loky import get_reusable_executor
    from sklearn.model_selection import cross_val_score
    from sklearn.svm import SVC

    samples, attributes, _ = benchmark(6400, 400)
    samples /= samples.std()  # the baseline is spared scaling each split
    model = SVC(kernel="linear", break_ties=True)
    cross_val_score(model, samples[::20], attributes["category"][::20], n_jobs=-1)  # starts the workers
    result = timed(lambda: cross_val_score(model, samples, attributes["category"], cv=splits, n_jobs=-1).mean())
    get_reusable_executor().shutdown()  # idle workers would hold this process for minutes
    return result


def svm() -> Iterator[Comparison]:
    seconds, accuracy, splits = apart(_ours, 6400, 400, SVM, 10)
    their_seconds, their_accuracy = apart(_svc, splits)
    assert abs(accuracy - their_accuracy) < 0.002, (accuracy, their_accuracy)
    yield Comparison(
        "SVM, 1,200 × 6,400, 10 splits",
        "`cross_val_score`, linear `SVC`",
        seconds,
        their_seconds,
        f"accuracy {accuracy:.4f} and {their_accuracy:.4f}",
        whole_command(*benchmark(6400, 400)[:2], SVM, {**RANDOM_SPLITS, "nits": 10}),
    )


def _objective(matrix, labels, weights):
    from scipy.special import log_softmax

    return -log_softmax(matrix @ weights, axis=1)[np.arange(len(labels)), labels].sum() + 0.05 * np.abs(weights).sum()


def _saga_and_objectives(features, per_class, splits):
    """Saga at its default tolerance, with enough epochs to reach it; a split per core."""
    import threading

    from joblib import Parallel, delayed
    from sklearn.linear_model import LogisticRegression

    samples, attributes, _ = benchmark(features, per_class)
    labels = np.unique(attributes["category"], return_inverse=True)[1]
    scaled = [(samples[train] - samples[train].mean()) / samples[train].std() for train, _ in splits]
    matrices = [np.column_stack([matrix, np.ones(len(matrix), np.float32)]) for matrix in scaled]
    model = {"alpha": 0.05, "l1_ratio": 1, "solver": "saga", "fit_intercept": False, "max_iter": 100_000}
    fits = [
        delayed(LogisticRegression(**model, random_state=0).fit)(m, labels[s[0]])
        for m, s in zip(matrices, splits, strict=True)
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        seconds, fitted = timed(lambda: Parallel(-1, prefer="threads")(fits))
    plan, train = analysis_of(samples, attributes, SMLR, RANDOM_SPLITS).plan(), splits[0][0]
    rule = plan.load(plan.loops[0], samples, threading.Event()).fit(plan.loops[0].splits[0][0], labels, ()).fitted
    solutions = (np.vstack([rule.weights, rule.intercept]), fitted[0].coef_.T)
    return seconds, [_objective(matrices[0].astype(float), labels[train], weights) for weights in solutions]


def smlr() -> Iterator[Comparison]:
    from dt_core.machine import cores

    for features, per_class in ((1600, 400), (6400, 100)):
        seconds, _, splits = apart(_ours, features, per_class, SMLR, cores())
        their_seconds, (objective, their_objective) = apart(_saga_and_objectives, features, per_class, splits)
        assert objective <= their_objective, (objective, their_objective)
        yield Comparison(
            f"SMLR, {3 * per_class:,} × {features:,}, a split per core",
            "`LogisticRegression`, saga",
            seconds,
            their_seconds,
            f"objective {objective:.3f} and {their_objective:.3f}",
            whole_command(*benchmark(features, per_class)[:2], SMLR, {**RANDOM_SPLITS, "nits": cores()}),
        )
