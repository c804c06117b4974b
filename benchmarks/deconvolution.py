"""CDR on simulated data: `python benchmarks/deconvolution.py [recovery coverage ablation poems]`.

`poems` needs the public reading times, in the folder that DELINEATE_TEST_DATA names.
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from harness import ROOT, Comparison, apart, measured, timed
from joblib import Parallel, delayed

from dt_core.simulate.time_series import time_series

TWENTY = {"events": 10_000, "predictors": 20, "noise": 1 / 6, "interval": 0.1}
COMMAND = [sys.executable, str(ROOT / "delineate.py"), "job.json", "--quiet"]


def _formula(simulated, family="ShiftedGamma"):
    return f"y ~ C({' + '.join(simulated.truth['term'].unique())}, {family}())"


def _analysis(simulated, formula, **settings):
    from dt_analysis import DTAnalysis
    from dt_data import DTData
    from dt_model import DTModel

    data = DTData(simulated.responses["time"], simulated.responses, {"events": simulated.events, "series": ["subject"]})
    return DTAnalysis(data, DTModel(formula=formula), xval_type="kfold", **settings)


def _curves(simulated, formula):
    """The fit to all responses alone, with its bands."""
    from dt_core.execution.scheduler import Work, records_of
    from dt_core.methods.deconvolution.tasks import WholeTask

    (record,) = records_of(Work(_analysis(simulated, formula).plan(), [WholeTask(0, False)]))
    return pd.DataFrame(record.irf).query("level == 'population'")


def _at_true_lags(irf, simulated, column="estimate"):
    lags = simulated.truth["lag"].unique()
    return np.concatenate(
        [np.interp(lags, own["lag"], own[column], right=0) for _, own in irf.groupby("term", sort=False)]
    )


def _error(curves, simulated):
    return np.linalg.norm(curves - simulated.truth["value"]) / np.linalg.norm(simulated.truth["value"])


def _ours():
    simulated = time_series(**TWENTY)
    _curves(simulated, "y ~ C(x1, Exp())")
    seconds, irf = timed(lambda: _curves(simulated, _formula(simulated)), repeats=3)
    return seconds, _error(_at_true_lags(irf, simulated), simulated)


def _on_windows():
    """MINPACK's Levenberg-Marquardt with exact derivatives and the same weak prior, a predictor per core."""
    from scipy import optimize, stats

    simulated = time_series(**TWENTY)
    events, responses, _ = simulated
    earlier = np.searchsorted(events["time"], responses["time"], "right")[:, None] - 1 - np.arange(128)
    lags = np.abs(responses["time"].to_numpy()[:, None] - events["time"].to_numpy()[np.maximum(earlier, 0)])
    windows = [events[f"x{n + 1}"].to_numpy()[earlier] * (earlier >= 0) for n in range(20)]
    start, pull = (
        np.r_[np.tile([0.1, np.log(2), 0, 0], 20), 0],
        np.r_[np.tile([0, 0.5, 0.5, 0.5], 20), 0] * responses["y"].std() / 6,
    )

    def scale(logs):
        alpha, beta, shift = np.exp(logs)
        return stats.gamma(alpha, scale=1 / beta).logpdf(1) + beta - stats.gamma(alpha, scale=1 / beta).logsf(shift)

    @np.errstate(all="ignore")
    def convolve(values, window, slopes):
        (alpha, beta, shift), moved = np.exp(values[1:]), lags + np.exp(values[3])
        terms = window * np.exp((alpha - 1) * (logs := np.log(moved)) - beta * moved + scale(values[1:]))
        total = terms.sum(axis=1)
        if not slopes:
            return values[0] * total
        inner = [
            alpha * np.vecdot(terms, logs),
            -beta * np.vecdot(terms, moved),
            shift * ((alpha - 1) * np.vecdot(terms, 1 / moved) - beta * total),
        ]
        outer = optimize.approx_fprime(values[1:], scale, 1e-7)
        return np.column_stack([total, values[0] * (np.array(inner).T + total[:, None] * outer)])

    def each(values, slopes):
        return list(pool.map(convolve, values[:-1].reshape(20, 4), windows, [slopes] * 20))

    def residuals(values):
        return np.nan_to_num(
            np.r_[sum(each(values, False)) + values[-1] - responses["y"], pull * (values - start)], nan=1e6
        )

    def jacobian(values):
        return np.vstack([np.column_stack([*each(values, True), np.ones(len(lags))]), np.diag(pull)])

    with ThreadPoolExecutor(os.cpu_count()) as pool, np.errstate(all="ignore"):
        seconds, fit = timed(
            lambda: optimize.least_squares(residuals, start, jacobian, method="lm", ftol=1e-6, x_scale=1.0)
        )
    grid, curves = simulated.truth["lag"].unique(), []
    for size, *logs in fit.x[:-1].reshape(20, 4):
        density = stats.gamma(np.exp(logs[0]), scale=np.exp(-logs[1]))
        curves.append(size * density.pdf(grid + np.exp(logs[2])) / density.sf(np.exp(logs[2])))
    return seconds, _error(np.concatenate(curves), simulated)


def _write_job(folder, params, formula, **analysis):
    job = {"data": {"loader": "time_series", "loader_params": params}, "model": {"formula": formula}}
    Path(folder, "job.json").write_text(json.dumps(job | {"analysis": {"xval_type": "kfold", **analysis}}))


def cdr() -> Iterator[Comparison]:
    (seconds, error), (their_seconds, their_error), simulated = apart(_ours), apart(_on_windows), time_series(**TWENTY)
    assert error < their_error + 0.003, (error, their_error)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("events", "responses"):
            getattr(simulated, name).to_csv(Path(folder, f"{name}.csv"), index=False)
        _write_job(folder, ["events.csv", "responses.csv"], _formula(simulated))
        command = measured(COMMAND, folder)
    names = ("CDR, 10,000 events, 20 predictors, one fit", "Levenberg-Marquardt on 128-event windows")
    yield Comparison(*names, seconds, their_seconds, f"curves off by {error:.1%} and {their_error:.1%}", command)


def recovery():
    def error(seed, family, changes):
        simulated = time_series(**TWENTY | changes, seed=seed)
        return _error(_at_true_lags(_curves(simulated, _formula(simulated, family)), simulated), simulated)

    print("| Data | Family fitted | Error over 10 seeds |\n|---|---|---|")
    for name, family, changes in (
        ("Noise a sixth of the signal", "ShiftedGamma", {}),
        ("Predictors correlated 0.75", "ShiftedGamma", {"correlation": 0.75}),
        ("Noise as large as the signal", "ShiftedGamma", {"noise": 1}),
        *(("Noise a sixth of the signal", family, {}) for family in ("Normal", "Exp", "Spline")),
    ):
        errors = Parallel(-1)(delayed(error)(seed, family, changes) for seed in range(10))
        print(f"| {name} | `{family}` | {min(errors):.1%} to {max(errors):.1%} |", flush=True)


def coverage():
    def share(seed, family, options, by_subject):
        simulated = time_series(noise=1, **options, seed=seed)
        formula, truth = _formula(simulated, family), simulated.truth["value"].to_numpy()
        if by_subject:  # each subject's effects are the population's times a gain
            clean = time_series(noise=0, **options, seed=seed).responses
            simulated.responses["y"] += clean["y"] * np.random.default_rng(seed).normal(0, 0.3, 100)[clean["subject"]]
            formula += f" + ({_formula(simulated, family)[4:].replace('()', '(ran=F)')} | subject)"
        irf = _curves(simulated, formula)
        lower, upper = (_at_true_lags(irf, simulated, end) for end in ("lower", "upper"))
        sizes = np.abs(truth).reshape(3, -1)
        return ((lower <= truth) & (truth <= upper))[(sizes > 0.05 * sizes.max(axis=1, keepdims=True)).ravel()].mean()

    print("| Data | Family | 95% bands cover the truth |\n|---|---|---|")
    many = {"events": 150, "series": 24}
    for name, family, options, by_subject in (
        ("One series", "ShiftedGamma", {}, False),
        ("One series, noise autocorrelated 0.8", "ShiftedGamma", {"autocorrelation": 0.8}, False),
        ("24 series, noise autocorrelated 0.8", "ShiftedGamma", many | {"autocorrelation": 0.8}, False),
        ("24 subjects with random coefficients", "ShiftedGamma", many, True),
        ("One series", "Spline", {}, False),
        ("One series, noise autocorrelated 0.8", "Spline", {"autocorrelation": 0.8}, False),
    ):
        shares = Parallel(-1)(delayed(share)(seed, family, options, by_subject) for seed in range(200))
        print(f"| {name} | `{family}` | {np.mean(shares):.1%} |", flush=True)


def ablation():
    def p_value(seed, options, settings):
        simulated = time_series(predictors=1, noise=1, **options, seed=seed)
        simulated.events["null"] = np.random.default_rng([seed, 1]).standard_normal(len(simulated.events))
        job = _analysis(simulated, "y ~ C(x1 + null, ShiftedGamma())", ablate=["null"], folds=3, **settings)
        return job.run(workers=1).ablation["p"][0]

    print("| Data | p ≤ 0.05 for a predictor with no effect |\n|---|---|")
    for name, options in (
        ("One series, noise autocorrelated 0.8", {"events": 1000, "autocorrelation": 0.8}),
        ("24 series", {"events": 60, "series": 24}),
    ):
        values = np.array(Parallel(-1)(delayed(p_value)(seed, options, {}) for seed in range(300)))
        print(f"| {name} | {np.mean(values <= 0.05):.1%} |", flush=True)


def poems():
    table = pd.read_csv(ROOT / os.environ["DELINEATE_TEST_DATA"] / "poems/reading_times.csv.xz")
    table["frequency"], words = np.log1p(table["WordFormFrequency"]), ["WordLength", "frequency", "HasPunctuationMark"]
    earlier = {
        f"{name}{lag}": table.groupby(["Subject", "Poem"])[name].shift(lag).astype(float).fillna(0)
        for name in words
        for lag in (1, 2, 3)
    }
    table, listed = table.assign(**earlier), " + ".join(words)

    def formula(convolved, plain="", family="ShiftedGamma"):
        return f"log(ReadingTime) ~ C({convolved}, {family}()){plain} + (1 | Subject)"

    print("| Model | Rows | Held-out R² | Log-likelihood | Whole command |\n|---|---|---|---|---|")
    for name, text, share in (
        ("`rate` alone", formula("rate"), 1),
        ("`rate` and the word's own predictors", formula("rate", f" + {listed}"), 1),
        ("The same, and those of three earlier words", formula("rate", f" + {listed} + {' + '.join(earlier)}"), 1),
        ("All convolved, `Spline`", formula(f"rate + {listed}", family="Spline"), 1),
        *(("All convolved, `ShiftedGamma`", formula(f"rate + {listed}"), share) for share in (1, 2, 4)),
    ):
        with tempfile.TemporaryDirectory() as folder:
            rows = table[pd.factorize(table["Subject"])[0] % share == 0]
            rows.to_csv(Path(folder, "words.csv"), index=False)
            _write_job(folder, {"events": "words.csv", "series": ["Subject", "Poem"]}, text, group_by="Poem")
            seconds, peak = measured(COMMAND, folder)
            scores = pd.read_csv(Path(folder, "results/job_summary.tsv"), sep="\t")["value"]
        print(
            f"| {name} | {len(rows):,} | {scores[0]:.4f} | {scores[2]:,.0f} | {seconds:.0f} s, {peak:,.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    for wanted in sys.argv[1:] or ("recovery", "coverage", "ablation"):
        globals()[wanted]()
