"""The Keras backend: graphs are compiled once, and every fit draws fresh weights into one of them."""

import os
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import keras
import numpy as np

from dt_core.data.parts import Layout
from dt_core.errors import InputError, RunError, located, shape_text
from dt_core.learner import Fitted, History, Learner, Lesson, Prediction
from dt_core.neural.banded import speed_up_convolutions
from dt_core.neural.layers import check_arguments, explaining_keras, keras_class
from dt_core.neural.objective import Objective, find_loss
from dt_core.neural.training import Schedule, arrays_of, in_chunks, train
from dt_core.preprocessing.features import Fold

Builder = Callable[[tuple[int, ...], int], Any]  # from a sample's shape and the number of classes
Problem = tuple[tuple[int, ...], int]

if keras.backend.backend() not in ("tensorflow", "jax"):
    raise InputError(f'networks need Keras on tensorflow or jax, but KERAS_BACKEND is "{keras.backend.backend()}".')
engines = import_module(f"dt_core.neural.{keras.backend.backend()}_engine")
_building = threading.RLock()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Keras seeds initialisers and dropout with `random.randint`, as each layer is made.

    Seeding that generator would not do, because other threads draw from it too, as a Dask worker's do.
    """
    with _building:
        shared, own, builder = random.randint, random.Random(seed).randint, threading.get_ident()
        random.randint = lambda a, b: (own if threading.get_ident() == builder else shared)(a, b)
        try:
            yield
        finally:
            random.randint = shared


class Network(Learner):
    needs_validation = True

    def __init__(self, builder: Builder, compile_options: dict[str, Any], schedule: Schedule) -> None:
        self._builder, self._options, self.schedule = builder, compile_options, schedule
        self._loss = compile_options.get("loss")
        self._idle: list[tuple[Problem, Any]] = []
        with located("model.compile_options"):
            self._new_optimizer()
            if self._loss:
                find_loss(self._loss)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}  # a worker compiles its own

    @property
    def device(self) -> str:
        return f"{'GPU' if engines.count_gpus() else 'CPU'} ({keras.backend.backend()})"

    def gpus(self) -> list[str]:
        named = os.environ.get("CUDA_VISIBLE_DEVICES")
        return (named.split(",") if named else [str(n) for n in range(engines.count_gpus())])[: engines.count_gpus()]

    def check(self, layout: Layout, n_classes: int) -> list[tuple[str, str, int]]:
        model = self.build((layout.network_shape, n_classes), seed=0)
        self.objective(model, n_classes)
        if not model.trainable_variables:
            raise InputError("model: the network has no weights to train. Add a Dense layer.")
        return [
            (type(layer).__name__, shape_text(getattr(layer.output, "shape", ())[1:]), layer.count_params())
            for layer in model.layers
        ]

    def fit(self, lesson: Lesson) -> Fitted:
        problem = (lesson.fold.layout.network_shape, lesson.n_classes)
        model, centre, spread = self.build(problem, lesson.seed), 0.0, 1.0
        if not lesson.n_classes:
            # New weights give outputs near 0, whatever the target's unit.
            centre, spread = float(lesson.train.labels.mean()), float(lesson.train.labels.std()) or 1.0
            sides = [
                replace(side, labels=(side.labels - centre) / spread) for side in (lesson.train, lesson.validation)
            ]
            lesson = replace(lesson, train=sides[0], validation=sides[1])
        with self.engine(problem) as engine:
            engine.restore([variable.value for variable in model.variables])
            engine.reset_optimizer()
            history, warnings = train(engine, lesson, self.schedule)
            return FittedNetwork(self, problem, model, engine.state(), centre, spread, history, warnings)

    def release(self) -> None:
        self._idle = []

    def build(self, problem: Problem, seed: int) -> Any:
        with _seeded(seed):
            model = self._builder(*problem)
            if not isinstance(model, keras.Model):
                raise InputError(f"the model's function must return a Keras model, not {type(model).__name__}.")
            with located("model"), explaining_keras(f"it does not fit samples of {shape_text(problem[0])}. "):
                if getattr(model, "input_shape", None) != (None, *problem[0]):
                    inputs = keras.Input(problem[0])
                    inner, model = model, keras.Model(inputs, model(inputs))
                    if inner.compiled:
                        model.compile(inner.optimizer, inner.loss)
        return model

    def objective(self, model: Any, n_classes: int) -> Objective:
        return Objective(model, n_classes, self._loss or (model.loss if model.compiled else None))

    @contextmanager
    def engine(self, problem: Problem) -> Iterator[Any]:
        """Borrow a compiled graph. There is one for each fit that runs at the same time."""
        with _building:
            self._idle = [idle for idle in self._idle if idle[0] == problem]
            engine = self._idle.pop()[1] if self._idle else self._compile(problem)
        yield engine
        with _building:
            self._idle.append((problem, engine))

    def _compile(self, problem: Problem) -> Any:
        model = self.build(problem, seed=0)
        optimizer = model.optimizer if model.compiled else self._new_optimizer()
        optimizer = type(optimizer).from_config(optimizer.get_config())  # a script may share its own
        if not engines.count_gpus():
            speed_up_convolutions(model)
        with located("model"), explaining_keras("the network cannot be trained. "):
            optimizer.build(model.trainable_variables)
            return engines.Engine(model, optimizer, self.objective(model, problem[1]))

    def _new_optimizer(self) -> Any:
        kind = keras_class(keras.optimizers, keras.optimizers.Optimizer, self._options["optimizer"], "optimizer")
        options = dict(self._options["optimizer_options"])
        check_arguments(list(options), kind)
        with explaining_keras():
            if (rate := options.get("learning_rate")) is not None:
                options["learning_rate"] = _schedule(**rate) if isinstance(rate, dict) else float(rate)
            return kind(**options)


def _schedule(schedule: str = "", **arguments: Any) -> Any:
    schedules = keras.optimizers.schedules
    kind = keras_class(schedules, schedules.LearningRateSchedule, schedule, "schedule")
    check_arguments(list(arguments), kind)
    return kind(**arguments)


@dataclass(eq=False)
class FittedNetwork(Fitted):
    network: Network
    problem: Problem
    model: Any  # as built; the trained values are in `state`
    state: list[Any]
    centre: float  # of the target, in regression
    spread: float
    history: History | None = None
    warnings: tuple[str, ...] = ()

    def predict(self, fold: Fold, rows: np.ndarray) -> Prediction:
        with self.network.engine(self.problem) as engine:
            engine.restore(self.state)
            chunks = in_chunks(engine, arrays_of(fold.tensor(rows)), self.network.schedule.batch_size)
            outputs = np.concatenate([engine.evaluate(chunk)[0] for chunk in chunks])
        if not np.isfinite(outputs).all():
            raise RunError("the network diverged: its outputs are not finite. Lower the learning rate.")
        return self.network.objective(self.model, self.problem[1]).prediction(
            outputs.astype(float) * self.spread + self.centre
        )

    def standalone(self, fold: Fold) -> Any:
        for variable, value in zip(self.model.variables, self.state, strict=True):
            variable.assign(value)
        if self.problem[1]:
            return self.model
        return keras.Model(
            self.model.inputs[0], keras.layers.Rescaling(self.spread, self.centre)(self.model.outputs[0])
        )
