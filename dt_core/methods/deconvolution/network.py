"""NN(): an ensemble of small Keras networks, side by side in one model.

From an event's time and predictor values, each gives every predictor's weight as a spline over lag. So it runs once per
event and not once per pair, and the sum over lags and its gradient stay in compiled code.
"""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dt_core.errors import RunError
from dt_core.methods.deconvolution.basis import Basis, superpose
from dt_core.methods.deconvolution.inputs import Design, Inputs
from dt_core.methods.deconvolution.structure import Structure
from dt_core.methods.deconvolution.timeline import Windows
from dt_core.models.neural.network import keras, seeded

N_SPLINES = 16
_BATCH, _MOST_EPOCHS, _PATIENCE, _FEWEST_STEPS = 256, 200, 8, 50


@dataclass(eq=False)
class Ensemble:
    columns: list[int]  # of the predictors
    sizes: list[int]  # layers, units, members
    centres: list[float]  # of the predictors, then of time
    spreads: list[float]
    gain: float  # from the networks' outputs to the response's unit
    weights: list[np.ndarray]

    @cached_property
    def model(self) -> Any:
        model = _build(len(self.columns), self.sizes, seed=0)
        model.set_weights(self.weights)
        return model

    def features(self, values: np.ndarray, clock: np.ndarray) -> np.ndarray:
        """What the layers see, and then what their weights multiply."""
        standard = (np.column_stack([values, clock]) - self.centres) / self.spreads
        return np.hstack([standard, values / np.hypot(self.centres, self.spreads)[:-1]]).astype(np.float32)

    def curves(self, values: np.ndarray, clock: np.ndarray) -> np.ndarray:
        """Events × splines × members."""
        features = self.features(values, clock)
        pieces = np.array_split(features, -(-len(features) // 4096))
        return self.gain * np.concatenate([np.asarray(self.model(piece), float) for piece in pieces])

    def at_lags(self, values: np.ndarray, lags: np.ndarray, basis: Basis) -> np.ndarray:
        """Members × events × lags, for events at the usual time."""
        curves = self.curves(values, np.full(len(values), self.centres[-1]))
        return curves.transpose(2, 0, 1) @ basis.at(lags, N_SPLINES)

    def predict(self, inputs: Inputs, design: Design) -> np.ndarray:
        by_member = self.curves(inputs.predictors[:, self.columns], inputs.timeline.event_clock)
        curves = by_member.mean(axis=2, keepdims=True)
        return _summed(design.windows, design.rows.basis.window, curves)[:, 0]


def _build(n_predictors: int, sizes: list[int], seed: int) -> Any:
    layers, units, members = sizes
    with seeded(seed):
        inputs = keras.Input((2 * n_predictors + 1,))
        flow, equation = inputs[:, : n_predictors + 1], "ei,mih->emh"
        for _ in range(layers):
            start = keras.initializers.RandomNormal(stddev=flow.shape[-1] ** -0.5)
            flow = keras.layers.EinsumDense(equation, (members, units), "silu", "mh", start)(flow)
            equation = "emi,mih->emh"
        flow = keras.layers.EinsumDense(equation, (members, n_predictors * N_SPLINES), None, "mh", "zeros")(flow)
        weights = keras.ops.reshape(flow, (-1, members, n_predictors, N_SPLINES))
        curves = keras.ops.sum(weights * inputs[:, None, n_predictors + 1 :, None], axis=2)
        return keras.Model(inputs, keras.ops.transpose(curves, (0, 2, 1)))


def _summed(windows: Windows, window: float, curves: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(windows.times), curves.shape[2]))
    superpose(*windows, window, np.ascontiguousarray(curves, float), sums, False)
    return sums


@dataclass(frozen=True, eq=False)
class _Batch:
    """Adjacent responses, with only the events that they need."""

    rows: np.ndarray
    events: np.ndarray
    windows: Windows

    @classmethod
    def of(cls, rows: np.ndarray, whole: Windows) -> _Batch:
        firsts, stops, low = whole.firsts[rows], whole.stops[rows], whole.firsts[rows].min()
        near = Windows(whole.times[rows], firsts - low, stops - low, whole.event_times[low : stops.max()])
        events = low + np.flatnonzero(near.covered())
        places = (np.searchsorted(events, ends) for ends in (firsts, stops))
        return cls(rows, events, Windows(near.times, next(places), next(places), whole.event_times[events]))


def train_network(
    inputs: Inputs,
    structure: Structure,
    design: Design,
    residuals: np.ndarray,
    weights: np.ndarray,
    seed: int,
    cancelled: threading.Event,
) -> Ensemble:
    """Each member holds out its own share of the batches, and keeps the weights that did best on them."""
    kernel, rng, window = inputs.spec.formula.network(), np.random.default_rng(seed), design.rows.basis.window
    assert kernel
    columns = [number for term in structure.terms for number, curve in term.convolved if curve.family == "NN"]
    values, clock = inputs.predictors[:, columns], inputs.timeline.event_clock
    seen = np.column_stack([values, clock])[inputs.seen_events]
    sizes, noise = [kernel.option(name) for name in ("layers", "units", "members")], np.sqrt(np.mean(residuals**2))
    gain = float(noise / np.sqrt(1 + design.windows.n_pairs / len(residuals)))
    ensemble = Ensemble(
        columns, sizes, seen.mean(axis=0).tolist(), [float(sd) or 1.0 for sd in seen.std(axis=0)], gain, []
    )
    in_order = np.argsort(design.windows.stops, kind="stable")
    n_batches = min(len(in_order), max(4 * sizes[2], len(in_order) // _BATCH))
    batches = [_Batch.of(rows, design.windows) for rows in np.array_split(in_order, n_batches)]
    held = (rng.permutation(n_batches) % max(5, sizes[2]))[:, None] == np.arange(sizes[2])
    features, width = ensemble.features(values, clock), max(len(batch.events) for batch in batches)
    weights = weights / weights.mean()
    model = _build(len(columns), sizes, seed=seed)
    model.compile(
        keras.optimizers.Adam(0.005), lambda slopes, curves: keras.ops.sum(slopes * curves), jit_compile=False
    )

    def errors(batch: _Batch) -> tuple[np.ndarray, np.ndarray]:
        padded = features[np.pad(batch.events, (0, width - len(batch.events)))]  # one size, so one compilation
        predicted = gain * _summed(batch.windows, window, model.predict_on_batch(padded))
        return padded, (predicted - residuals[batch.rows, None]) / noise

    best, least, waited = model.get_weights(), np.full(sizes[2], np.inf), np.zeros(sizes[2])
    for _ in range(_MOST_EPOCHS):
        losses = sum(
            own * (weights[batch.rows] @ errors(batch)[1] ** 2) for batch, own in zip(batches, held, strict=True)
        )
        waited = np.where(losses < least * (1 - 1e-3), 0, waited + 1)
        for kept, current in zip(best, model.get_weights(), strict=True):
            kept[losses < least] = current[losses < least]
        least = np.minimum(losses, least)
        if waited.min() >= _PATIENCE:
            break
        if waited.min() == _PATIENCE // 2:
            model.optimizer.learning_rate.assign(model.optimizer.learning_rate / 3)
        if cancelled.is_set():
            raise RunError("training was cancelled.")
        for number in np.concatenate([rng.permutation(n_batches) for _ in range(-(-_FEWEST_STEPS // n_batches))]):
            batch = batches[number]
            (padded, wrong), slopes = errors(batch), np.zeros((width, N_SPLINES, sizes[2]))
            superpose(
                *batch.windows, window, slopes, wrong * weights[batch.rows, None] * ~held[number] / len(wrong), True
            )
            model.train_on_batch(padded, slopes.astype(np.float32))
    ensemble.weights = best
    return ensemble
