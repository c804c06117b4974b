"""RSA and encoding beside rsatoolbox and himalaya, on simulated data: `python benchmarks/descriptions.py [ROW...]`."""

import sys
import tempfile
import warnings
from contextlib import chdir

import numpy as np
import pandas as pd
from harness import analysis_of, apart, timed
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit

BY_RUN = {"xval_type": "leave_one_group_out", "group_by": "run"}


def _save_rdm(name, vector, count):
    from scipy.spatial.distance import squareform

    names = [f"c{number:03}" for number in range(count)]
    pd.DataFrame(squareform(vector), names, names).to_csv(name, index_label="condition")
    return np.array(names)


def searchlight():
    from rsatoolbox.data import Dataset
    from rsatoolbox.rdm import RDMs, calc_rdm, compare

    from dt_analysis import DTAnalysis
    from dt_data import DTData
    from dt_model import DTModel

    rng, grid, (runs, items) = np.random.default_rng(0), (25, 32, 25), np.indices((8, 24)).reshape(2, -1)
    samples, candidate = rng.standard_normal((192, 20_000), np.float32), rng.random(276)
    axes = {"voxels": np.argwhere(np.ones(grid)), "grid": grid, "affine": np.diag([3.0, 3, 3, 1])}
    data = DTData(samples, {"run": runs, "item": _save_rdm("m.csv", candidate, 24)[items]}, axes)
    model = DTModel(rsa={"conditions": "item", "whiten": "none", "features": {"m": {"rdm": "m.csv"}}})
    job = DTAnalysis(data, model, group_by="run", map={"type": "searchlight", "radius_mm": 8})
    members = job.plan().loops[0].places.members(0, 20_000)[::20]

    def plain():
        sets = [Dataset(samples[:, own[own >= 0]], obs_descriptors={"item": items, "run": runs}) for own in members]
        return compare(calc_rdm(sets, "crossnobis", "item", cv_descriptor="run"), RDMs(candidate), "rho-a")[:, 0]

    (fast, result), (slow, expected) = timed(job.run, 3), timed(plain)
    difference = np.abs(result.map["value"][::20] - expected).max()
    return (
        "Crossnobis searchlight, 24 conditions, 8 runs, 20,000 spheres",
        "rsatoolbox, scaled from a twentieth",
        20 * slow,
        fast,
        f"differ by {difference:.4f} at most",
    )


def resampling():
    import rsatoolbox
    from scipy.spatial.distance import pdist

    from dt_analysis import DTAnalysis
    from dt_data import DTData
    from dt_model import DTModel

    rng = np.random.default_rng(0)
    points = rng.standard_normal((92, 8))
    rdms = np.array([pdist(points + rng.standard_normal((92, 8))) for _ in range(12)])
    candidates = [pdist(points[:, :width]) for width in (1, 2, 4, 8)]
    for number, rdm in enumerate([*rdms, *candidates]):
        _save_rdm(f"s{number}.csv" if number < 12 else f"m{number}.csv", rdm, 92)
    model = DTModel(rsa={"features": {f"m{number}": {"rdm": f"m{number}.csv"} for number in range(12, 16)}})

    def ours():
        return (
            DTAnalysis(DTData(loader="rdm", loader_params="s{subject}.csv"), model, loop_over="subject").run().inference
        )

    models = [rsatoolbox.model.ModelFixed(str(number), rdm) for number, rdm in enumerate(candidates)]
    slow, theirs = timed(
        lambda: rsatoolbox.inference.eval_dual_bootstrap(models, rsatoolbox.rdm.RDMs(rdms), method="rho-a", N=200)
    )
    fast, table = timed(ours, 3)
    errors = f"standard errors of {table['standard_error'].mean():.4f} and {theirs.get_sem().mean():.4f}"
    return (
        "Tests over 12 subjects and 92 conditions, 4 candidates, 1,000 draws",
        "rsatoolbox, scaled from 200",
        5 * slow,
        fast,
        errors,
    )


def _encoding(widths, n_voxels, fit):
    rng, runs = np.random.default_rng(0), np.arange(2400) // 400
    bands = [rng.standard_normal((2400, width), np.float32) for width in widths]
    signal = sum(
        band
        @ rng.standard_normal((band.shape[1], n_voxels), np.float32)
        * rng.random(n_voxels) ** 3
        / band.shape[1] ** 0.5
        for band in bands
    )
    samples = (signal + rng.standard_normal((2400, n_voxels))).astype(np.float32)
    for number, band in enumerate(bands):
        np.save(f"{number}.npy", band)
    model = {"features": {f"band{number}": {"path": f"{number}.npy"} for number in range(len(bands))}}
    job = analysis_of(samples, {"run": runs}, {"encoding": model}, BY_RUN)

    def plain():
        predicted = np.empty_like(samples)
        for run in range(6):
            train = runs != run
            standard = [(band - band[train].mean(axis=0)) / band[train].std(axis=0) for band in bands]
            alphas, folds = np.array(result.job["model"]["encoding"]["alphas"]), PredefinedSplit(runs[train])
            predicted[~train] = fit(
                [band[train] for band in standard], samples[train], alphas, folds, [band[~train] for band in standard]
            )
        return r2_score(samples, predicted)

    fast, result = timed(job.run)
    slow, expected = timed(plain)
    return slow, fast, f"mean R² of {result.summary['value'][0]:.4f} and {expected:.4f}"


def ridge():
    from himalaya.ridge import RidgeCV

    def fit(train, samples, alphas, folds, test):
        return RidgeCV(alphas, fit_intercept=True, cv=folds).fit(train[0], samples).predict(test[0])

    return (
        "Encoding, 2,400 × 400 to 10,000 voxels, 13 penalties, nested",
        "himalaya's `RidgeCV`",
        *_encoding([400], 10_000, fit),
    )


def banded():
    from himalaya.ridge import GroupRidgeCV

    def fit(train, samples, alphas, folds, test):
        options = {"alphas": alphas, "n_iter": 20, "progress_bar": False}
        return (
            GroupRidgeCV("input", solver_params=options, fit_intercept=True, cv=folds, random_state=0)
            .fit(train, samples)
            .predict(test)
        )

    return (
        "The same with bands of 20, 80 and 300, to 1,000 voxels",
        "himalaya's `GroupRidgeCV`, 20 draws",
        *_encoding([20, 80, 300], 1000, fit),
    )


def in_a_folder(row):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return row()


ROWS = {row.__name__: row for row in (searchlight, resampling, ridge, banded)}

if __name__ == "__main__":
    print("| Workload | Baseline | Its time | Ours | Ratio | Answers |\n" + "|---" * 6 + "|")
    for name in sys.argv[1:] or ROWS:
        workload, baseline, slow, fast, answers = apart(in_a_folder, ROWS[name])
        print(
            f"| {workload} | {baseline} | {slow:.3g} s | {fast:.3g} s | {slow / fast:.{slow < 10 * fast:d}f}× | "
            f"{answers} |",
            flush=True,
        )
