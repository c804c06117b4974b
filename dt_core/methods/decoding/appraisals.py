"""The tables that set a part of the model beside its rival: each input alone, PCA, and real samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dt_core.methods.decoding.model_tasks import AloneFit, AppraisedFit
from dt_core.methods.decoding.scores import all_scores
from dt_core.planning.plan import Plan
from dt_core.results.comparison import PairedScores, compare, paired_scores_of
from dt_core.stats.inference import holm


def inputs_alone(plan: Plan, together: PairedScores, fits: Sequence[AloneFit]) -> pd.DataFrame:
    """A paired test of all inputs against each."""
    tables = []
    for name in dict.fromkeys(fit.input for fit in fits):
        own = [fit for fit in fits if fit.input == name]
        tables.append(compare([together, replace(paired_scores_of(plan, own, all_scores(plan, own, [])), name=name)]))
    table = pd.concat(tables, ignore_index=True).drop(columns="model_a")
    table = table.rename(columns={"model_b": "input", "value_a": "together", "value_b": "alone"})
    return table.assign(p_holm=holm(table["p"].to_numpy(float)))


def _names(plan: Plan, fit: AppraisedFit) -> dict[str, object]:
    return plan.loops[fit.loop].columns(direction=fit.direction) | {"fold": fit.fold}


def codes(plan: Plan, fits: Sequence[AppraisedFit]) -> pd.DataFrame:
    tables = []
    for fit in (fit for fit in fits if fit.codes.size):
        loop, numbers = plan.loops[fit.loop], np.arange(fit.codes.shape[1]) + 1
        samples = {
            "sample": loop.part.attributes.index[fit.coded],
            "true": loop.design.target.decode(loop.design.labels[fit.coded]),
        }
        tables.append(
            pd.DataFrame(_names(plan, fit) | samples).join(pd.DataFrame(fit.codes, columns=numbers).add_prefix("code_"))
        )
    return pd.concat(tables, ignore_index=True)


def reconstruction_error(plan: Plan, fits: Sequence[AppraisedFit]) -> pd.DataFrame:
    return pd.DataFrame(
        _names(plan, fit) | dict(zip(("autoencoder", "pca"), fit.errors, strict=True))
        for fit in fits
        if fit.errors.size
    )


def synthesis(plan: Plan, fits: Sequence[AppraisedFit]) -> pd.DataFrame:
    rows = (
        _names(plan, fit) | dict(zip(("n", "auc", "distance_ratio"), fit.synthesis, strict=True))
        for fit in fits
        if fit.synthesis.size
    )
    return pd.DataFrame(rows).astype({"n": int})


def synthetic_examples(plan: Plan, fits: Sequence[AppraisedFit]) -> pd.DataFrame:
    """Of the first fit, for the report."""
    fit = next(fit for fit in fits if fit.examples.size)
    kinds, labels = fit.examples[:, :2].T.astype(int)
    names = {"kind": np.array(["real", "synthetic"])[kinds], "true": plan.loops[fit.loop].design.target.decode(labels)}
    return pd.DataFrame(names).join(pd.DataFrame(fit.examples[:, 2:]).add_prefix("value_"))
