"""Models, steps and schemes beside the plain scikit-learn way, in shapes that nothing was tuned to.

`python benchmarks/survey.py [NAME...]`. Both sides are warm, use all cores and share their splits. Data is simulated.
"""

import sys
import warnings

import numpy as np
from harness import analysis_of, timed
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

SHAPES = {"Small": (200, 100), "Tall": (12_000, 100), "Wide": (400, 20_000)}
WEIGHED = {"class_weight": "balanced"}
# Our model, our settings, and their pipeline's steps after scaling.
CASES = {
    "SVM": ("SVM", {"balance": "weights"}, [SVC(kernel="linear", **WEIGHED)]),
    "LinearSVM": ("LinearSVM", {"balance": "none"}, [LinearSVC()]),
    "LDA": ("LDA", {"balance": "none"}, [LinearDiscriminantAnalysis("lsqr", "auto")]),
    "logistic": ("logistic", {}, [LogisticRegression(max_iter=10_000, **WEIGHED)]),
    "ridge": ("ridge", {}, [RidgeClassifier(**WEIGHED)]),
    "GNB": ("GNB", {}, [GaussianNB(priors=np.full(8, 1 / 8))]),
    "ridge regression": ("ridge", {"regress_over": "age"}, [Ridge()]),
    "lasso": ("lasso", {"regress_over": "age"}, [Lasso()]),
    "select_features": (
        "ridge",
        {"steps": [{"step": "select_features", "k": 50}]},
        [SelectKBest(k=50), RidgeClassifier(**WEIGHED)],
    ),
    "pca": ("ridge", {"steps": [{"step": "pca", "components": 30}]}, [PCA(30), RidgeClassifier(**WEIGHED)]),
    "impute": ("ridge", {"steps": [{"step": "impute"}]}, [SimpleImputer(), RidgeClassifier(**WEIGHED)]),
    "tune": (
        "ridge",
        {"tune": {"model.classifier.params.alpha": [1, 100, 10_000]}},
        [GridSearchCV(RidgeClassifier(**WEIGHED), {"alpha": [1, 100, 10_000]})],
    ),
}
TOO_SLOW = {("LDA", "Wide"), ("SVM", "Tall")}  # for scikit-learn: minutes a fold, or gigabytes


def _data(n_samples, n_features):
    """Eight classes, the largest three times the smallest, and features of many sizes."""
    rng = np.random.default_rng(0)
    labels = np.searchsorted(np.cumsum(np.linspace(1, 3, 8)) / 16, (np.arange(n_samples) * 0.618) % 1)
    samples = rng.standard_normal((n_samples, n_features), np.float32)
    samples += np.float32(2 / n_features**0.4) * rng.standard_normal((8, n_features), np.float32)[labels]
    age = 10 * samples[:, :5].sum(axis=1, dtype=float) + rng.normal(0, 10, n_samples)
    return samples * rng.lognormal(size=n_features).astype(np.float32), {"category": labels, "age": age}


def _cell(name, shape):
    (kind, settings, steps), (samples, attributes) = CASES[name], _data(*SHAPES[shape])
    role, target = ("regressor", "age") if "regress_over" in settings else ("classifier", "category")
    settings = {"xval_type": "kfold", "scaling_per": "feature", **settings} | (
        {} if target == "age" else {"classify_over": target}
    )
    analysis = analysis_of(samples, attributes, {role: {f"{role}_type": kind}}, settings)
    repeats = 3 if shape == "Small" else 1
    ours = timed(lambda: analysis.run().summary, repeats)[0]
    if (name, shape) in TOO_SLOW:
        return f"{ours:.2g} s"
    splits = [(split.train, split.test) for split in analysis.plan().loops[0].splits[0]]
    pipeline = make_pipeline(StandardScaler(), *steps)
    theirs = timed(lambda: cross_validate(pipeline, samples, attributes[target], cv=splits, n_jobs=-1), repeats)[0]
    return f"{ours:.2g} s, {theirs / ours:.1f}×"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"| | {' | '.join(f'{name}, {n:,} × {p:,}' for name, (n, p) in SHAPES.items())} |\n|---|---|---|---|")
    for name in sys.argv[1:] or CASES:
        _cell(name, "Small")
        print(f"| {name} | {' | '.join(_cell(name, shape) for shape in SHAPES)} |", flush=True)
