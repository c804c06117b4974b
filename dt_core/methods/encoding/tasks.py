"""An encoding model's task: every split and every rival, for a block of targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dt_core.job.schema import Settings
from dt_core.methods.encoding.ridge import BandedRidge
from dt_core.methods.encoding.rivals import Mix, Rivals
from dt_core.methods.encoding.subanalysis import EncodingSubAnalysis
from dt_core.planning.task import Task
from dt_core.splits.evidence import means_by
from dt_core.splits.schemes import NO_ROWS, Split

MOST_WEIGHTS = 2_000_000
_BOTH_WAYS = np.sqrt(2)  # each two folds predict each other, which at most doubles the variance that shifts give
_DATA = Rivals(("data",), ("data",), (1,))


@dataclass(frozen=True, eq=False)
class EncodingData:
    model: Settings
    loop: EncodingSubAnalysis
    matrix: np.ndarray

    @property
    def is_forward(self) -> bool:
        return self.model["direction"] == "forward"

    @property
    def rivals(self) -> Rivals:
        return self.loop.rivals if self.is_forward else _DATA

    @cached_property
    def bands(self) -> list[np.ndarray]:
        if self.is_forward:
            return [self.loop.delayed(values, 0.0) for values in self.loop.described]
        return [self.loop.delayed(self.matrix, self.matrix.mean(axis=0, dtype=float))]

    @cached_property
    def targets(self) -> np.ndarray:
        return self.matrix if self.is_forward else np.hstack(self.loop.described)[self.loop.used]


@dataclass(frozen=True, eq=False)
class EncodingRecord:
    loop: int
    r2: np.ndarray  # models × targets
    pearson_r: np.ndarray
    best: np.ndarray  # models × permutations: the highest correlation
    totals: np.ndarray  # (r2, pearson_r) × models × permutations, summed over the targets
    ceiling: np.ndarray  # targets, if there are repeats
    weights: np.ndarray  # of the first model: features × targets, if they are few enough
    predicted: np.ndarray  # samples × targets, for a reconstruction; NaN where none was tested


@dataclass(frozen=True)
class EncodingTask(Task):
    kind, record = "targets", EncodingRecord
    start: int
    stop: int
    n_permutations: int
    weights: bool

    def run(self, data: EncodingData) -> EncodingRecord:
        loop, targets = data.loop, np.ascontiguousarray(data.targets[:, self.start : self.stop])
        splits, alphas = loop.splits[0], np.array(data.model["alphas"], float)
        predictions: dict[str, list[np.ndarray]] = {name: [] for name in data.rivals.models()}
        for split in splits:
            fit = _Fit(data, targets, split, alphas)
            for name, mixes in fit.models.items():
                predictions[name].append(fit.predict(mixes))
        true = [targets[split.test].astype(np.float32) for split in splits]
        rng = loop.random("shifts")
        shifts = (rng.random((self.n_permutations, len(true)))[:, loop.shift_groups()] * list(map(len, true))).astype(
            int
        )
        r2, r, best, totals = zip(*(_scores(true, each, shifts) for each in predictions.values()), strict=True)
        predicted = np.full(targets.shape if not data.is_forward else (0, 0), np.nan, np.float32)
        for split, own in zip(() if data.is_forward else splits, next(iter(predictions.values())), strict=False):
            predicted[split.test] = own
        whole = Split(loop.design.trainable, NO_ROWS, NO_ROWS)
        weights = _Fit(data, targets, whole, alphas).weights() if self.weights else np.empty((0, 0))
        ceiling = np.empty(0) if loop.repeats is None else explainable_variance(targets, loop.repeats)
        return EncodingRecord(
            self.loop, np.array(r2), np.array(r), np.array(best), np.stack(totals, axis=1), ceiling, weights, predicted
        )


class _Fit:
    """All rivals on one split. Each target takes the penalty and mix that predict the training side best."""

    def __init__(self, data: EncodingData, targets: np.ndarray, split: Split, alphas: np.ndarray) -> None:
        self._ridge, self._alphas, self._test = (
            BandedRidge(data.bands, targets, data.loop.parts(split)),
            alphas,
            split.test,
        )
        self._chosen: dict[Mix, tuple[np.ndarray, np.ndarray]] = {}
        self._predicted: dict[Mix, np.ndarray] = {}
        rivals, self._count = data.rivals, targets.shape[1]
        sizes = targets[split.train].var(axis=0).clip(1e-30)
        layers = [
            min(bands, key=lambda band: (self._best_alphas(rivals.alone(band))[1] / sizes).mean())
            if len(bands) > 1
            else bands[0]
            for bands in rivals.layers().values()
        ]
        self.models = rivals.models(layers)

    def _best_alphas(self, mix: Mix) -> tuple[np.ndarray, np.ndarray]:
        if mix not in self._chosen:
            errors = self._ridge.errors(np.array(mix), self._alphas)
            self._chosen[mix] = self._alphas[errors.argmin(axis=0)], errors.min(axis=0)
        return self._chosen[mix]

    def _choices(self, mixes: list[Mix]) -> Iterator[tuple[Mix, np.ndarray]]:
        """Each mix, with the targets that take it."""
        best = np.argmin([self._best_alphas(mix)[1] for mix in mixes], axis=0)
        return ((mixes[number], np.flatnonzero(best == number)) for number in np.unique(best))

    def predict(self, mixes: list[Mix]) -> np.ndarray:
        predicted = np.empty((len(self._test), self._count), np.float32)
        for mix, columns in self._choices(mixes):
            if mix not in self._predicted:
                self._predicted[mix] = self._ridge.predict(np.array(mix), self._best_alphas(mix)[0], self._test)
            predicted[:, columns] = self._predicted[mix][:, columns]
        return predicted

    def weights(self) -> np.ndarray:
        each = [
            (columns, self._ridge.weights(np.array(mix), self._best_alphas(mix)[0][columns], columns))
            for mix, columns in self._choices(next(iter(self.models.values())))
        ]
        order = np.argsort(np.concatenate([columns for columns, _ in each]))
        return np.hstack([weights for _, weights in each], dtype=np.float32)[:, order]


def _scores(true: list[np.ndarray], predicted: list[np.ndarray], shifts: np.ndarray) -> tuple[np.ndarray, ...]:
    """R² and correlation; and with each fold's predictions shifted round in time, the best of them and their sums."""
    from scipy import fft

    means = np.array([[own.mean(axis=0, dtype=float) for own in side] for side in (true, predicted)])
    centred = [
        [own - mean.astype(np.float32) for own, mean in zip(side, each, strict=True)]
        for side, each in zip((true, predicted), means, strict=True)
    ]
    counts = np.array(list(map(len, true)))

    def products(one: int, other: int) -> np.ndarray:
        return np.sum(
            [np.einsum("ij,ij->j", *pair) for pair in zip(centred[one], centred[other], strict=True)],
            axis=0,
            dtype=float,
        )

    of_true, of_predicted, both = products(0, 0), products(1, 1), products(0, 1)
    total = of_true + counts @ (means[0] - counts @ means[0] / counts.sum()) ** 2
    total = np.where(total > 1e-12 * counts @ means[0] ** 2, total, np.nan)  # a constant has no score
    error = of_true + of_predicted + counts @ (means[0] - means[1]) ** 2
    size = np.where(np.isnan(total), np.nan, np.sqrt(of_true * of_predicted).clip(1e-300))
    null = np.zeros((len(shifts), len(total)), np.float32)
    for own, other, moves in zip(*centred, shifts.T if len(shifts) else (), strict=False):
        null += fft.irfft(fft.rfft(own, axis=0) * fft.rfft(other, axis=0).conj(), len(own), axis=0)[moves]
    null *= _BOTH_WAYS if len(true) > 1 else 1
    totals = np.array([np.nansum(1 - (error - 2 * null) / total, axis=1), np.nansum(null / size, axis=1)])
    return 1 - (error - 2 * both) / total, both / size, np.fmax.reduce(null / size, axis=1), totals


def explainable_variance(values: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """The R² that the true model would reach on single samples, from those that were repeated."""
    is_repeated = np.bincount(repeats)[repeats] > 1
    values, cells = values[is_repeated].astype(float), np.unique(repeats[is_repeated], return_inverse=True)[1]
    noise = ((values - means_by(values, cells)[cells]) ** 2).sum(axis=0) / max(
        1, len(values) - cells.max(initial=0) - 1
    )
    total = values.var(axis=0, ddof=1)
    return 1 - noise / np.where(total > 0, total, np.nan)
