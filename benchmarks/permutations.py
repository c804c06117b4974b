"""1,000 permutations of 216 × 5,000 simulated samples in 12 runs, leaving one run out."""

from collections.abc import Iterator

import numpy as np
from harness import Comparison, analysis_of, apart, timed, whole_command

PERMUTATIONS = 1000
SETTINGS = {
    "classify_over": "category",
    "xval_type": "leave_one_group_out",
    "group_by": "run",
    "permutations": PERMUTATIONS,
}


def _data():
    rng = np.random.default_rng(0)
    labels = rng.permuted(np.tile([0, 1], (12, 9)), axis=1).ravel()
    samples = rng.standard_normal((216, 5000), np.float32)
    samples += 0.06 * labels[:, None] * rng.standard_normal(5000)
    return samples, {"category": labels, "run": np.arange(216) // 18}


def _model(kind):
    return {"classifier": {"classifier_type": kind}}


def _ours(kind):
    analysis = analysis_of(*_data(), _model(kind), SETTINGS)
    analysis.run()
    seconds, null = timed(lambda: (result := analysis.run()).summary.size and result.null, repeats=3)
    label_sets = analysis.plan().loops[0].permuter.label_sets(0, PERMUTATIONS)
    return seconds, null[null["metric"] == "accuracy"]["value"].to_numpy(), label_sets


def _permutation_test_score(kind, count, label_sets):
    """Timed on `count` permutations, and scaled. Its own are random, so answers are checked on two of ours."""
    from joblib.externals.loky import get_reusable_executor
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import LeaveOneGroupOut, cross_val_score, permutation_test_score
    from sklearn.svm import SVC

    samples, attributes = _data()
    model = SVC(kernel="linear") if kind == "SVM" else RidgeClassifier()
    folds = {"groups": attributes["run"], "cv": LeaveOneGroupOut(), "n_jobs": -1}
    scores = [cross_val_score(model, samples, labels, **folds).mean() for labels in label_sets]
    seconds, _ = timed(
        lambda: permutation_test_score(model, samples, attributes["category"], n_permutations=count, **folds)
    )
    get_reusable_executor().shutdown()
    return seconds * PERMUTATIONS / (count + 2), np.array(scores)  # the true labels' fits run on one core


def _precomputed_scores(kernel, runs, label_sets):
    from sklearn.svm import SVC

    right = np.zeros(len(label_sets))
    for run in np.unique(runs):
        train, test = runs != run, runs == run
        fitted_on, tested_on = kernel[np.ix_(train, train)], kernel[np.ix_(test, train)]
        for number, labels in enumerate(label_sets):
            right[number] += np.sum(
                SVC(kernel="precomputed").fit(fitted_on, labels[train]).predict(tested_on) == labels[test]
            )
    return right / len(runs)


def _precomputed(label_sets):
    from joblib import Parallel, cpu_count, delayed
    from joblib.externals.loky import get_reusable_executor

    samples, attributes = _data()

    def run(sets):
        kernel, shares = (samples @ samples.T).astype(float), np.array_split(sets, cpu_count())
        return np.concatenate(Parallel(-1)(delayed(_precomputed_scores)(kernel, attributes["run"], s) for s in shares))

    run(label_sets[:8])  # starts the workers
    result = timed(lambda: run(label_sets))
    get_reusable_executor().shutdown()
    return result


def permutations() -> Iterator[Comparison]:
    for kind in ("SVM", "ridge"):
        seconds, null, label_sets = apart(_ours, kind)
        command = whole_command(*_data(), _model(kind), SETTINGS)
        baselines = {
            "`permutation_test_score`, scaled from 40": apart(_permutation_test_score, kind, 40, label_sets[:2])
        }
        if kind == "SVM":
            baselines['A loop over `SVC(kernel="precomputed")`'] = apart(_precomputed, label_sets)
        for baseline, (their_seconds, scores) in baselines.items():
            differences = np.abs(null[: len(scores)] - scores)
            assert differences.max() < 0.01, differences.max()  # a sample or two may sit on the boundary
            agreement = f"null scores differ by {differences.mean():.4f} on average"
            yield Comparison(
                f"1,000 permutations, {kind}, 216 × 5,000", baseline, seconds, their_seconds, agreement, command
            )
