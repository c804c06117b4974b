"""The numbers of docs/pitfalls.md: each pitfall the wrong way and the right way, over simulated data sets."""

import numpy as np
from calibration import BY_RUN, blocks
from harness import analysis_of
from scipy.stats import ttest_1samp, zscore
from sklearn.feature_selection import SelectKBest

KFOLD = {"xval_type": "kfold"}


def run(samples, attributes, kind="SVM", params=None, **settings):
    model = {"classifier": {"classifier_type": kind, "params": params or {}}}
    return analysis_of(samples, attributes, model, {"classify_over": "y", **KFOLD, **settings}).run()


def score(*arguments, **settings):
    return run(*arguments, **settings).summary["value"][0]


def splitting_runs(rng):
    data = blocks(rng)
    return score(*data, group_by=None), score(*data, **BY_RUN)


def selecting_first(rng):
    samples, labels = rng.standard_normal((40, 10_000)), {"y": np.arange(40) % 2}
    chosen = SelectKBest(k=20).fit_transform(samples, labels["y"])
    return score(chosen, labels), score(samples, labels, steps=[{"step": "select_features", "k": 20}])


def centring_runs(rng):
    samples = zscore(rng.standard_normal((8, 12, 2000)), axis=1).reshape(96, -1)
    labels = {"y": np.arange(96) % 2}
    return score(samples, labels), score(samples, {**labels, "run": np.arange(96) // 12}, **BY_RUN)


def best_of_many(rng):
    samples, labels = rng.standard_normal((40, 500)), {"y": np.arange(40) % 2}
    sizes = [1, 3, 10, 30, 100, 300]
    best = max(score(samples, labels, steps=[{"step": "select_features", "k": k}]) for k in sizes)
    return best, score(samples, labels, steps=[{"step": "select_features", "k": 1}], tune={"analysis.steps.0.k": sizes})


def unequal_classes(rng):
    labels = np.arange(300) < 30
    data = (rng.standard_normal((300, 2000)) + 0.11 * np.outer(labels, rng.standard_normal(2000)), {"y": labels})
    return score(*data, balance="weights"), score(*data)


def confound(rng):
    labels = np.arange(200) % 2
    motion = labels + 0.6 * rng.standard_normal(200)
    data = (rng.standard_normal((200, 30)) + np.outer(motion, rng.standard_normal(30)), {"y": labels, "motion": motion})
    return score(*data, "LDA"), score(*data, "LDA", steps=[{"step": "remove_confounds", "attributes": "motion"}])


def t_test_over_iterations(rng):
    samples, labels = rng.standard_normal((48, 60)), {"y": np.arange(48) % 2}
    repeated = run(samples, labels, nits=10).acc_summary.groupby("iteration")["accuracy"].mean()
    wrong = ttest_1samp(repeated, 0.5, alternative="greater").pvalue
    return wrong <= 0.05, run(samples, labels, folds=3, permutations=39).summary["p"][0] <= 0.05


DATA_SETS = {splitting_runs: 50, centring_runs: 50, selecting_first: 50, best_of_many: 50}
DATA_SETS |= {unequal_classes: 50, confound: 50, t_test_over_iterations: 200}

if __name__ == "__main__":
    print("| Pitfall | Wrong | Right |\n|---|---|---|")
    for pitfall, count in DATA_SETS.items():
        wrong, right = np.mean([pitfall(np.random.default_rng(seed)) for seed in range(count)], axis=0)
        print(f"| {pitfall.__name__} | {wrong:.2f} | {right:.2f} |", flush=True)
