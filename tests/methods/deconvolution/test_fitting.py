"""Fits against plain references: SciPy on exact convolutions, and the algebra of mixed models."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats
from sklearn.linear_model import LogisticRegression
from support import deconvolution, irf_error, series_data

from dt_core.methods.deconvolution.families import PARAMETRIC
from dt_core.simulate.time_series import time_series


def estimates(result, level="population"):
    return result.coefficients.query("level == @level").set_index(["parameter", "term", "name"]).sort_index().estimate


def exact(events, responses, values, kernel):
    lags = responses.time.to_numpy()[:, None] - events.time.to_numpy()
    counts = (lags >= 0) & (responses.subject.to_numpy()[:, None] == events.subject.to_numpy())
    return (counts * kernel(np.abs(lags))) @ np.asarray(values, float)


def exponential(rate):
    return lambda lags: rate * np.exp(-rate * lags)


@pytest.mark.parametrize("family", [name for name in PARAMETRIC if name == "HRF" or not name.startswith("HRF")])
def test_each_family_has_unit_area_and_is_recovered(family):
    function, rules = PARAMETRIC[family]
    assert integrate.quad(function, 0, 80, tuple(rule.start + 0.1 for rule in rules.values()))[0] == pytest.approx(1)
    simulated = time_series(
        1500, 2, 2, family, noise=0.1, interval=1.0 if family == "HRF" else 0.2, aligned=family == "Gamma"
    )
    result = deconvolution(simulated, f"y ~ C(x1 + x2, {family}())").run()
    assert irf_error(result, simulated) < 0.02 and len(result.warnings) == (family == "Gamma")  # about lag zero


@pytest.mark.parametrize("family", ["Spline", "LCG"])
def test_free_shapes_are_recovered(family):
    simulated = time_series(3000, 2, noise=0.2)
    assert irf_error(deconvolution(simulated, f"y ~ C(x1 + x2, {family}())").run(), simulated) < (
        0.1 if family == "LCG" else 0.06
    )


def test_twenty_predictors():
    simulated = time_series(10_000, 20, noise=1 / 6, interval=0.1)
    formula = f"y ~ C({' + '.join(simulated.truth.term.unique())}, ShiftedGamma())"
    assert irf_error(deconvolution(simulated, formula).run(), simulated) < 0.03


def test_tied_fixed_and_multiplied_terms_equal_least_squares_on_exact_convolutions():
    events, responses, _ = time_series(300, 2, 2, "Gamma", noise=0.2)
    responses["w"] = np.random.default_rng(0).random(600)

    def columns(beta):
        one, two = (exact(events, responses, events[x], stats.gamma(3, scale=1 / beta).pdf) for x in ("x1", "x2"))
        return np.column_stack([np.ones(600), one, two, one * two, responses.w])

    responses["y"] += columns(2) @ [1, 2, 3, 0.4, 1]
    beta = optimize.minimize_scalar(lambda b: np.linalg.lstsq(columns(b), responses.y)[1][0], bounds=(0.5, 5)).x
    family = "Gamma(alpha=3, irf_id=g)"
    result = deconvolution((events, responses), f"y ~ C(x1, {family}) * C(x2, {family}) + w", {"max_lag": 15}).run()
    found = estimates(result)["mean"]
    assert found["x1", "beta"] == found["x2", "beta"] == pytest.approx(beta, rel=2e-3)
    ours = [found[term, "coefficient"] for term in ("intercept", "x1", "x2", "C(x1):C(x2)", "w")]
    np.testing.assert_allclose(ours, np.linalg.lstsq(columns(beta), responses.y)[0], atol=5e-3)
    assert result.coefficients.query("fixed == 1")[["name", "estimate"]].to_numpy().tolist() == [["alpha", 3]] * 2


def test_crossed_random_effects_equal_reml():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"subject": np.arange(240) // 20, "time": np.arange(240.0), "x": rng.standard_normal(240)})
    table["item"] = rng.integers(9, size=240)
    parts = [np.eye(12)[table.subject], np.eye(12)[table.subject] * table[["x"]].to_numpy(), np.eye(9)[table.item]]
    table["y"] = 2 + table.x + rng.standard_normal(240) + sum(z @ rng.standard_normal(z.shape[1]) for z in parts)
    fixed = np.column_stack([np.ones(240), table.x])

    def reml(logs):
        inverse = np.linalg.inv(
            np.exp(2 * logs[3]) * np.eye(240) + sum(np.exp(2 * s) * z @ z.T for s, z in zip(logs, parts, strict=False))
        )
        information = fixed.T @ inverse @ fixed
        residuals = table.y - fixed @ (beta := np.linalg.solve(information, fixed.T @ inverse @ table.y))
        return np.linalg.slogdet(information)[1] - np.linalg.slogdet(inverse)[1] + residuals @ inverse @ residuals, beta

    best = optimize.minimize(lambda logs: reml(logs)[0], np.zeros(4)).x
    result = deconvolution((table, table), "y ~ x + (1 + x | subject) + (1 | item)").run()
    spreads = [*estimates(result, "SD over subject"), *estimates(result, "SD over item"), estimates(result).iloc[-1]]
    np.testing.assert_allclose(spreads, np.exp(best), rtol=5e-3)
    np.testing.assert_allclose(estimates(result)["mean"], reml(best)[1], atol=1e-3)


def test_random_shapes_are_recovered_and_a_new_level_gets_the_population_s():
    events, responses, _ = time_series(300, 1, 12, noise=0)
    rng, rates = np.random.default_rng(0), np.geomspace(1, 3, 12)
    own = [(events[events.subject == n + 1], responses[responses.subject == n + 1]) for n in range(12)]
    responses["y"] = np.concatenate(
        [exact(e, r, e.x1, exponential(rate)) for (e, r), rate in zip(own, rates, strict=True)]
    )
    responses["y"] += 0.3 * rng.standard_normal(3600)
    result = deconvolution((events, responses), "y ~ C(x1, Exp()) + (C(x1, Exp()) | subject)").run()
    found = result.coefficients.query("name == 'beta' and level.str.startswith('subject=')").estimate
    np.testing.assert_allclose(found, rates, rtol=0.08)
    assert 0.8 < result.summary.value[0] < 0.97 and not result.warnings


def test_bernoulli_equals_logistic_regression():
    events, responses, _ = time_series(800, 1)
    convolved = exact(events, responses, events.x1, exponential(2))
    responses["y"] = np.random.default_rng(0).logistic(size=800) < 0.5 * convolved - 1
    result = deconvolution((events, responses), "y ~ C(x1, Exp(beta=2))", {"distribution": "bernoulli"}).run()
    reference = LogisticRegression(alpha=1e-9, tol=1e-8).fit(convolved[:, None], responses.y)
    np.testing.assert_allclose(
        estimates(result)["mean"].drop(("x1", "beta")), [reference.intercept_[0], reference.coef_[0, 0]], atol=3e-3
    )


@pytest.mark.parametrize("distribution", ["lognormal", "exgaussian"])
def test_skewed_distributions_equal_maximum_likelihood(distribution):
    events, responses, _ = time_series(1200, 1)
    rng, convolved = np.random.default_rng(0), exact(events, responses, events.x1, exponential(2))
    responses["y"] = 6 + 0.3 * convolved + rng.normal(0, 0.4, 1200) + rng.exponential(1, 1200)

    def density(values):
        mean, scale = values[0] + values[1] * convolved, np.exp(values[2])
        if distribution == "lognormal":
            return stats.lognorm(scale, scale=np.exp(mean))
        return stats.exponnorm(np.exp(values[3]), mean - np.exp(values[3]) * scale, scale)

    best = optimize.minimize(lambda values: -density(values).logpdf(responses.y).mean(), [3, 0, 0, 0])
    result = deconvolution((events, responses), "y ~ C(x1, Exp(beta=2))", {"distribution": distribution}).run()
    np.testing.assert_allclose(estimates(result)["mean"].drop(("x1", "beta")), best.x[:2], atol=4e-3)
    assert result.predictions.log_likelihood.mean() == pytest.approx(-best.fun, abs=0.01) and not result.warnings


def test_the_spread_can_depend_on_the_events():
    events, responses, _ = time_series(2500, 2)
    mean, spread = (exact(events, responses, events[x], exponential(rate)) for x, rate in (("x1", 1), ("x2", 3)))
    responses["y"] = mean + np.exp(0.2 * spread) * np.random.default_rng(0).standard_normal(2500)
    found = estimates(deconvolution((events, responses), "y ~ C(x1 + x2, Exp())", {"distributional": True}).run())
    assert found["spread", "x2"].tolist() == pytest.approx([3, 0.2], rel=0.15)
    assert found["mean", "x1"].tolist() == pytest.approx([1, 1], rel=0.05)


def test_the_network_finds_a_curve_and_an_interaction():
    events, responses, _ = time_series(3000, 3, interval=0.4)
    responses["y"] = exact(events, responses, events.x1**2 + events.x2 * events.x3, exponential(2))
    responses["y"] += np.random.default_rng(0).standard_normal(3000)
    network, plain = (
        deconvolution((events, responses), f"y ~ C(rate + x1 + x2 + x3, {f}())").run() for f in ("NN", "Exp")
    )
    assert network.summary.value[0] > max(0.7, plain.summary.value[0] + 0.4)
    surface = network.irf_surface[network.irf_surface.lag.between(0.1, 0.6)]
    curved, joint = surface.query("term == 'x1' and other == ''"), surface.query("term == 'x2' and other == 'x3'")
    for rows, size in ((curved, curved.value**2), (joint, joint.value * joint.other_value)):
        truth = size * exponential(2)(rows.lag)
        assert np.linalg.norm(rows.estimate - truth) < 0.25 * np.linalg.norm(truth)


def test_mt_bold(real_data):
    table = pd.read_csv(real_data / "mt_bold/event_related_fmri.csv").assign(time=lambda t: 2.0 * t.index, subject=1)
    data = series_data(table[table.events > 0], table)
    hrf, spline = (deconvolution(data, f"bold ~ C(factor(events), {f}())", folds=6).run() for f in ("HRF", "Spline"))
    peaks = hrf.irf.lag[hrf.irf.groupby("term").estimate.idxmax()]
    assert len(peaks) == 6 and peaks.between(4, 7).all()
    assert spline.summary.value[0] > 0.227 - 0.01
