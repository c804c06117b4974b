"""The tables of a network's saliency and activations, from the first iteration's held-out samples."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from dt_core.methods.decoding.model_tasks import InspectedFit
from dt_core.planning.plan import Plan
from dt_core.planning.subanalysis import SubAnalysis
from dt_core.results.summary import by_loop
from dt_core.spaces.features import place_columns
from dt_core.stats.metrics import pearson_r

CONTROLS = ("random_weights", "shuffled_labels")


def saliency_maps(plan: Plan, fits: Sequence[InspectedFit]) -> Iterator[tuple[SubAnalysis, np.ndarray]]:
    """Means per sample: (own, with noisy inputs, and the two controls) × classes × features."""
    for loop, own in by_loop(plan, [fit for fit in fits if fit.saliency.size]):
        counts = np.bincount(
            loop.design.strata[np.concatenate([fit.rows for fit in own])], minlength=len(own[0].saliency[0])
        )
        yield loop, np.sum([fit.saliency for fit in own], axis=0) / np.where(counts, counts, np.nan)[:, None]


def saliency_table(plan: Plan, fits: Sequence[InspectedFit]) -> pd.DataFrame:
    tables = []
    for loop, maps in saliency_maps(plan, fits):
        values = dict(zip(("saliency", *CONTROLS), np.nanmean(maps[[0, 2, 3]], axis=1), strict=True))
        values |= {f"saliency_{name}": own for name, own in zip(loop.design.target.classes, maps[0], strict=False)}
        single = {name: column.astype(np.float32) for name, column in values.items()}
        tables.append(pd.DataFrame(loop.columns() | place_columns(loop.part.layout) | single))
    return pd.concat(tables, ignore_index=True)


def saliency_checks(plan: Plan, fits: Sequence[InspectedFit]) -> pd.DataFrame:
    rows = []
    for loop, maps in saliency_maps(plan, fits):
        own, noisy, *controls = np.nanmean(maps, axis=1)
        row = loop.columns() | {
            "method": plan.settings["saliency"]["method"],
            "stability": float(pearson_r(own, noisy)),
        }
        for name, control in zip(CONTROLS, controls, strict=True):
            row |= {f"r_{name}": float(pearson_r(own, control)), f"size_{name}": _size(control) / _size(own)}
        rows.append(row)
    return pd.DataFrame(rows)


def _size(values: np.ndarray) -> float:
    return float(np.linalg.norm(values)) or np.nan


def activation_tables(plan: Plan, fits: Sequence[InspectedFit]) -> dict[str, pd.DataFrame]:
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in plan.settings.get("activations", ())}
    for fit in (fit for fit in fits if fit.activations.size):
        loop = plan.loops[fit.loop]
        true = loop.design.target.decode(fit.true)
        names = loop.columns(direction=fit.direction) | {
            "fold": fit.fold,
            "sample": loop.part.attributes.index[fit.rows],
        }
        layers = np.split(fit.activations, np.cumsum(fit.widths)[:-1], axis=1)
        for own, values in zip(tables.values(), layers, strict=True):
            own.append(pd.DataFrame(names | {"true": true}).join(pd.DataFrame(values).add_prefix("unit_")))
    return {name: pd.concat(own, ignore_index=True) for name, own in tables.items()}
