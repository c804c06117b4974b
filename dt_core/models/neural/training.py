"""The loop over epochs, with early stopping. It runs on either backend's Engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dt_core.errors import RunError, events, log
from dt_core.job.schema import Settings
from dt_core.models.estimator import Examples, History, TrainingData

_EVALUATION_VALUES = 2**18  # per call; more would not fit a CPU's cache
_BLOWN_UP = 5  # times the untrained loss


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    patience: int | None
    monitor: str
    verbose: int = 0
    augment: Settings = field(default_factory=dict)
    device: str = "cpu"
    mixed_precision: bool = False
    stream_above_gb: float | None = None


def arrays_of(inputs: np.ndarray, examples: Examples | None = None) -> list[np.ndarray]:
    """Inputs, labels and weights, as an Engine takes them."""
    labels = np.zeros(len(inputs)) if examples is None else examples.labels
    weights = np.ones(len(inputs)) if examples is None or examples.weights is None else examples.weights
    return [inputs, labels.astype(np.float32), weights.astype(np.float32)]


def in_chunks(engine: Any, arrays: Sequence[np.ndarray], batch_size: int) -> Iterator[list[Any]]:
    size = max(batch_size, _EVALUATION_VALUES // int(np.prod(arrays[0].shape[1:])))
    starts = range(0, len(arrays[0]), size)
    return ([engine.to_device(values[start : start + size]) for values in arrays] for start in starts)


class _Feed:
    """A fit's data: on the device if there is room, or else sent a piece at a time, with the same result."""

    def __init__(self, engine: Any, data: TrainingData, batch_size: int, room: float) -> None:
        self._engine, self._batch_size = engine, batch_size
        self._train = arrays_of(data.fold.tensor(data.train.rows), data.train)
        self._validation = arrays_of(data.fold.tensor(data.validation.rows), data.validation)
        first = [engine.to_device(values[:: -(-len(values) // batch_size)]) for values in self._train]
        self.untrained_loss = engine.evaluate(first)[1][0] / len(first[0])
        self._piece, self._chunks = 0, []
        if self._train[0].nbytes + self._validation[0].nbytes > room:
            self._piece = batch_size * max(1, int(room // (batch_size * self._train[0][0].nbytes)))
        else:
            self._train = [engine.to_device(values) for values in self._train]
            self._chunks, self._validation = list(in_chunks(engine, self._validation, batch_size)), []

    def train(self, order: np.ndarray, seed: int) -> np.ndarray:
        if not self._piece:
            return self._engine.train_epoch(self._train, order, self._batch_size, (seed, 0))
        totals = np.zeros(2)
        for start in range(0, len(order), self._piece):
            rows = order[start : start + self._piece]
            data = [self._engine.to_device(values[rows]) for values in self._train]
            totals += self._engine.train_epoch(data, np.arange(len(rows)), self._batch_size, (seed, start))
        return totals

    def validate(self) -> np.ndarray:
        chunks = self._chunks or in_chunks(self._engine, self._validation, self._batch_size)
        return np.sum([self._engine.evaluate(chunk)[1] for chunk in chunks], axis=0)


def train(engine: Any, data: TrainingData, schedule: Schedule, room: float) -> tuple[History, tuple[str, ...]]:
    """Leave the engine with the best weights, and return the history and any warnings. `room` is in bytes."""
    n_train, n_validation = len(data.train.rows), len(data.validation.rows)
    feed, rng = _Feed(engine, data, schedule.batch_size, room), np.random.default_rng(data.seed)
    history: History = {}
    stopper = _EarlyStopping(schedule, active=bool(n_validation) or not schedule.monitor.startswith("val_"))
    for epoch in range(schedule.epochs):
        if data.cancelled.is_set():
            raise RunError("training was cancelled.")
        loss, accuracy = feed.train(rng.permutation(n_train), int(rng.integers(2**30))) / n_train
        values = {"loss": loss, "accuracy": accuracy}
        if n_validation:
            values["val_loss"], values["val_accuracy"] = feed.validate() / n_validation
        values = {name: value for name, value in values.items() if data.target.is_categorical or name.endswith("loss")}
        if not np.isfinite(list(values.values())).all():
            raise RunError(
                f"the network diverged in epoch {epoch}: its loss is not a finite number. "
                "Lower the learning rate, and check that the data is scaled."
            )
        for name, value in values.items():
            history.setdefault(name, []).append(float(value))
        events.debug("epoch", {"fit": data.seed, "epoch": epoch} | {name: own[-1] for name, own in history.items()})
        if schedule.verbose:
            log.info("epoch %d: %s", epoch, ", ".join(f"{name} {value:.4f}" for name, value in values.items()))
        if stopper.should_stop(engine, values):
            break
    engine.finish()  # as in `fit`, the best weights then take precedence
    if stopper.best_state is not None:
        engine.restore(stopper.best_state)
    warnings = []
    if max(history["loss"]) > _BLOWN_UP * max(feed.untrained_loss, 0.5):
        warnings.append("The network diverged: its loss rose far above its untrained value. Lower the learning rate.")
    elif stopper.best_state is not None and stopper.epochs_waited == 0:
        warnings.append("The network was still improving at its last epoch. Raise backend_options.epochs.")
    return history, tuple(warnings)


class _EarlyStopping:
    def __init__(self, schedule: Schedule, *, active: bool) -> None:
        self._monitor, self._patience = schedule.monitor, schedule.patience if active else None
        self._best = np.inf
        self.best_state: list[Any] | None = None
        self.epochs_waited = 0

    def should_stop(self, engine: Any, values: dict[str, float]) -> bool:
        if self._patience is None:
            return False
        cost = values[self._monitor] * (1 if self._monitor.endswith("loss") else -1)
        if cost < self._best:
            self._best, self.best_state, self.epochs_waited = cost, engine.state(), 0
            return False
        self.epochs_waited += 1
        return self.epochs_waited >= self._patience
