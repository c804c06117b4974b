import numpy as np
import pandas as pd
import pytest
import rsatoolbox
from rsatoolbox.data import Dataset
from rsatoolbox.rdm import RDMs, calc_rdm, compare
from sklearn.covariance import ledoit_wolf

from dt_analysis import DTAnalysis
from dt_core.methods.rsa.distances import Patterns
from dt_core.methods.rsa.inference import Estimates
from dt_core.methods.rsa.similarity import chance_of, noise_ceiling, pairs_among, similarity, table_of
from dt_data import DTData
from dt_model import DTModel

RNG = np.random.default_rng(0)
RUNS, CONDITIONS = np.indices((4, 6)).reshape(2, -1)
VALUES = 50 + RNG.standard_normal((24, 30)) * RNG.uniform(1, 3, 30) + RNG.standard_normal((6, 30))[CONDITIONS]
THEIR_NAMES = {"rho_a": "rho-a", "tau_a": "tau-a", "pearson_r": "corr", "whitened_pearson_r": "corr_cov"}
THEIR_NAMES |= {"whitened_cosine": "cosine_cov", "spearman": "spearman", "cosine": "cosine"}


@pytest.mark.parametrize("distance", ["crossnobis", "correlation", "euclidean"])
def test_distances(distance):
    crossed = distance == "crossnobis"
    theirs = calc_rdm(
        Dataset(VALUES, obs_descriptors={"c": CONDITIONS, "run": RUNS}),
        distance,
        "c",
        cv_descriptor="run" if crossed else None,
    )
    ours = Patterns(VALUES, CONDITIONS, RUNS if crossed else None, distance, "none").rdm(np.arange(30))
    np.testing.assert_allclose(ours, theirs.get_vectors()[0], rtol=1e-7)


@pytest.mark.parametrize("whiten", ["diagonal", "shrinkage"])
def test_each_run_is_whitened_by_the_noise_of_the_others(whiten):
    values = VALUES + 2 * RNG.standard_normal((24, 1))
    cells, (first, second), terms = values.reshape(4, 6, 30), np.triu_indices(6, 1), []
    for run in range(4):
        others = np.delete(cells, run, axis=0)
        residuals = (others - others.mean(axis=0)).reshape(-1, 30)
        spread = np.sqrt((residuals**2).sum(axis=0) / 12)
        related = (
            ledoit_wolf(residuals / spread, assume_centered=True)[0] * 18 / 12 if whiten == "shrinkage" else np.eye(30)
        )
        own, rest = ((each[first] - each[second]) / spread for each in (cells[run], others.mean(axis=0)))
        terms.append((own @ np.linalg.inv(related) * rest).mean(axis=1))
    np.testing.assert_allclose(
        Patterns(values, CONDITIONS, RUNS, "crossnobis", whiten).rdm(np.arange(30)), np.mean(terms, axis=0)
    )


@pytest.mark.parametrize("whiten", ["none", "diagonal", "shrinkage"])
@pytest.mark.parametrize("kept", [slice(None), slice(2, -1)])
def test_noise_has_distances_of_zero_even_with_run_offsets_and_missing_conditions(whiten, kept):
    rng = np.random.default_rng(1)
    noise = (rng.standard_normal((24, 20)) + 3 * rng.standard_normal((4, 20))[RUNS] for _ in range(300))
    means = [
        Patterns(each[kept], CONDITIONS[kept], RUNS[kept], "crossnobis", whiten).rdm(np.arange(20)).mean()
        for each in noise
    ]
    assert abs(np.mean(means)) < 3 * np.std(means) / np.sqrt(300)


@pytest.mark.parametrize(
    ("distance", "whiten"), [("crossnobis", "none"), ("crossnobis", "diagonal"), ("euclidean", "diagonal")]
)
def test_many_places_at_once_equal_each_alone(distance, whiten):
    patterns = Patterns(VALUES, CONDITIONS, RUNS if distance == "crossnobis" else None, distance, whiten)
    members = np.array(
        [np.r_[np.sort(RNG.choice(30, size, replace=False)), [-1] * (9 - size)] for size in RNG.integers(1, 10, 20)],
        int,
    )
    np.testing.assert_allclose(patterns.rdms(members), [patterns.rdm(own[own >= 0]) for own in members], atol=1e-10)


@pytest.mark.filterwarnings("ignore:Noise ceiling for tau")
@pytest.mark.parametrize("metric", THEIR_NAMES)
def test_measures_and_their_ceilings(metric):
    rdms, candidates = RNG.random(28) + RNG.random((4, 28)), RNG.integers(0, 3, (2, 28)).astype(float)
    np.testing.assert_allclose(
        table_of(metric, rdms, candidates), compare(RDMs(rdms), RDMs(candidates), THEIR_NAMES[metric]), atol=1e-5
    )
    theirs = rsatoolbox.inference.boot_noise_ceiling(RDMs(rdms), THEIR_NAMES[metric])
    np.testing.assert_allclose(noise_ceiling(metric, rdms), theirs, atol=0.01 if "whitened" in metric else 1e-9)
    moved = candidates[0][pairs_among(8, RNG.permuted(np.tile(np.arange(8), (600, 1)), axis=1))]
    assert similarity(metric, rdms[0], moved).mean() == pytest.approx(
        chance_of(metric, rdms[0], candidates)[0], abs=0.025
    )


def test_standard_errors_are_those_of_the_two_factor_bootstrap():
    rng, (first, second) = np.random.default_rng(2), np.triu_indices(30, 1)
    points = rng.standard_normal((30, 4))
    seen = points + 0.8 * rng.standard_normal((8, 30, 4))
    rdms, candidate = (
        ((each[..., first, :] - each[..., second, :]) ** 2).sum(axis=-1) for each in (seen, points[:, :2])
    )
    np.random.seed(0)  # noqa: NPY002 (rsatoolbox draws from it)
    theirs = rsatoolbox.inference.eval_dual_bootstrap(
        rsatoolbox.model.ModelFixed("m", candidate), RDMs(rdms), method="corr", N=200
    )
    ours = Estimates.of("pearson_r", rdms, candidate[None], np.empty((8, 0, 435)), "both", rng)
    assert ours.contrast(np.ones(1))[1] == pytest.approx(theirs.get_sem()[0], rel=0.2)


OBJECTS = {
    "pearson_r": ([0.3871, 0.3335, 0.1521, 0.0250], [0.3944, 0.6804]),
    "spearman": ([0.3862, 0.2963, 0.1599, 0.0265], None),
    "rho_a": ([0.3345, 0.2963, 0.1599, 0.0265], [0.3723, 0.6657]),
    "tau_a": ([0.2230, 0.2009, 0.1073, 0.0179], None),
}


@pytest.mark.parametrize("metric", OBJECTS)
def test_human_it(real_data, metric):
    folder, (expected, ceiling) = real_data / "objects92", OBJECTS[metric]
    data = DTData(loader="rdm", loader_params=f"{folder}/brain/sub-{{subject}}_ses-{{session}}_rdm.tsv")
    features = {name: {"rdm": f"{folder}/models/{name}.tsv"} for name in ("animacy", "monkeyIT", "HMAX", "V1")}
    result = DTAnalysis(
        data, DTModel(rsa={"features": features}), loop_over="subject", metric=metric, generalize="subjects"
    ).run()
    pd.testing.assert_series_equal(result.group.value, pd.Series(expected, name="value"), atol=6e-5)
    assert ceiling is None or result.noise_ceiling[["lower", "upper"]].iloc[0].tolist() == pytest.approx(
        ceiling, abs=6e-5
    )
