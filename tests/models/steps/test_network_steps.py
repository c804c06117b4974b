import numpy as np
import pytest
from sklearn.decomposition import PCA
from support import classic

from dt_analysis import DTAnalysis
from dt_core.models.steps.autoencoder import Autoencoder
from dt_data import DTData
from dt_model import DTModel

FOLDS = {"classify_over": "label", "xval_type": "kfold", "folds": 2}


def curved(count=600, n_labelled=600, seed=0):
    """Two hidden causes, one of which is the class, bent into 30 features."""
    rng = np.random.default_rng(seed)
    causes = rng.uniform(-1, 1, (count, 2))
    samples = np.sin(causes @ rng.normal(0, 2, (2, 30)) + rng.uniform(0, 6, 30)) + 0.1 * rng.standard_normal(
        (count, 30)
    )
    return samples, np.where(np.arange(count) < n_labelled, causes[:, 0] > 0, np.nan)


def analysis(samples, labels, *steps, model=None, attributes=None, **settings):
    data = DTData(samples, {"label": labels} | (attributes or {}))
    return DTAnalysis(data, DTModel(**model or classic("LDA")), steps=list(steps), **FOLDS | settings)


@pytest.mark.parametrize("kind", ["plain", "denoising", "variational"])
def test_an_autoencoder_unbends_what_pca_cannot(kind):
    samples, labels = curved()
    own = analysis(
        samples, labels, {"step": "autoencoder", "components": 2, "kind": kind, "epochs": 100}, scaling_method="none"
    )
    result, split = own.run(), own.plan().loops[0].splits[0][0]
    pca, tested = PCA(2).fit(samples[split.train]), samples[split.test]
    expected = (
        np.square(pca.inverse_transform(pca.transform(tested)) - tested).sum() / np.square(tested - pca.mean_).sum()
    )
    errors = result.reconstruction_error
    assert errors.pca[0] == pytest.approx(expected, abs=1e-4) and (errors.autoencoder < 0.7 * errors.pca).all()
    assert result.codes.filter(like="code_").shape == (600, 2) and "reconstruction" in result.figures


def test_it_learns_from_unlabelled_samples_but_none_of_a_tested_group(monkeypatch):
    (samples, labels), sites, seen = curved(200, 80), np.r_[np.arange(160) % 4, [9] * 40], []
    fit = Autoencoder.fit
    monkeypatch.setattr(Autoencoder, "fit", lambda step, train, *rest: seen.append(train) or fit(step, train, *rest))
    step, by_site = (
        {"step": "autoencoder", "layers": [{"layer_type": "Dense", "units": 3}], "epochs": 2},
        {"group_by": "site", "folds": 4},
    )
    analysis(samples, labels, step, attributes={"site": sites}, scaling_method="none", **by_site).run(workers=1)
    for train in seen:
        np.testing.assert_allclose(
            train.unlabelled, samples[np.isnan(labels) & np.isin(sites, [9, *sites[train.rows]])]
        )
    assert [len(train.unlabelled) for train in seen] == [100] * 4


def test_pretraining_starts_from_the_autoencoder_s_features():
    rng = np.random.default_rng(0)
    causes = rng.standard_normal((800, 2))
    samples = causes @ rng.standard_normal((2, 200)) + 3 * rng.standard_normal((800, 200))
    labels = np.where(np.arange(800) < 60, causes[:, 0] > 0, np.nan)
    model = {"layers": [{"layer_type": "Dense", "units": 2}, {"layer_type": "Dense"}]}
    transfer = {"from": "autoencoder", "freeze": True, "learning_rate": 0.05}
    result = analysis(samples, labels, model=model, transfer=transfer, backend_options={"epochs": 40}).run()
    assert result.headline.value.iloc[0] > 0.8 and "learnt as an autoencoder" in result.report.methods()[0]


def test_synthetic_samples_are_like_real_ones_and_are_never_tested():
    samples, labels = curved(400)
    result = analysis(samples, labels, {"step": "synthesize", "ratio": 2}).run()
    assert sorted(result.predictions["sample"]) == list(range(400)) and result.acc_summary.n_train.tolist() == [600] * 2
    assert (
        result.headline.value.iloc[0] > 0.9
        and (result.synthesis.distance_ratio > 0.8).all()
        and "synthetic" in result.figures
    )
    gaussian = analysis(samples, labels, {"step": "synthesize", "ratio": 2, "updates": 1}).run().synthesis
    assert result.synthesis.distance_ratio.mean() < 0.9 * gaussian.distance_ratio.mean()


@pytest.mark.parametrize(
    "step", [{"step": "autoencoder", "components": 5, "epochs": 20}, {"step": "synthesize", "updates": 200}]
)
def test_noise_stays_at_chance(step):
    rng = np.random.default_rng(0)
    values = [
        analysis(rng.standard_normal((120, 30)), rng.permutation(120) % 2, step).run().headline.value.iloc[0]
        for _ in range(6)
    ]
    assert np.mean(values) == pytest.approx(0.5, abs=0.06)
