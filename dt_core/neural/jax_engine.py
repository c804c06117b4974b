"""The gradient step and its compilation, on JAX."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np

from dt_core.neural.objective import Objective


def count_gpus() -> int:
    return jax.local_device_count() if jax.default_backend() == "gpu" else 0


class Engine:
    _trainable: list[Any]
    _fixed: list[Any]

    def __init__(self, model: Any, optimizer: Any, objective: Objective) -> None:
        self._model, self._optimizer, self._objective = model, optimizer, objective
        self._fresh_optimizer = [variable.value for variable in optimizer.variables]
        self._optimizer_state = self._fresh_optimizer
        self.restore([variable.value for variable in model.variables])
        self._step = jax.jit(self._gradient_step)
        self._full_batches = jax.jit(self._run_batches)
        self._evaluate = jax.jit(self._forward)

    def _loss(self, trainable: Any, fixed: Any, batch: Any, training: bool) -> tuple[Any, Any]:
        inputs, labels, weights = batch
        outputs, updated, penalties = self._model.stateless_call(
            trainable, fixed, inputs, training=training, return_losses=True
        )
        loss = sum(penalties, self._objective.loss(labels, outputs, weights))
        return loss, (outputs, updated, self._objective.totals(labels, outputs, loss))

    def _gradient_step(self, state: Any, batch: Any) -> tuple[Any, Any]:
        trainable, fixed, optimizer_state = state
        gradients, (_, fixed, totals) = jax.grad(self._loss, has_aux=True)(trainable, fixed, batch, True)
        trainable, optimizer_state = self._optimizer.stateless_apply(optimizer_state, gradients, trainable)
        return (trainable, fixed, optimizer_state), totals

    def _run_batches(self, state: Any, data: Any, batches: Any, n_batches: Any) -> tuple[Any, Any]:
        def one_batch(number: Any, carried: Any) -> tuple[Any, Any]:
            state, totals = self._gradient_step(carried[0], [values[batches[number]] for values in data])
            return state, carried[1] + totals

        return jax.lax.fori_loop(0, n_batches, one_batch, (state, jnp.zeros(2)))

    def _forward(self, trainable: Any, fixed: Any, batch: Any) -> tuple[Any, Any]:
        _, (outputs, _, totals) = self._loss(trainable, fixed, batch, False)
        return outputs, totals

    def to_device(self, array: np.ndarray) -> Any:
        return jax.device_put(array)

    def train_epoch(self, data: Sequence[Any], order: np.ndarray, batch_size: int) -> np.ndarray:
        state, totals = (self._trainable, self._fixed, self._optimizer_state), np.zeros(2, np.float32)
        n_full = len(order) // batch_size
        batches, short = (order[: n_full * batch_size].reshape(n_full, batch_size), order[n_full * batch_size :])
        if n_full and count_gpus():
            state, totals = self._full_batches(state, data, batches, n_full)
        # On a CPU, XLA's convolutions are many times slower inside a compiled loop.
        for rows in [*([] if count_gpus() else batches), *([short] if len(short) else [])]:
            state, sums = self._step(state, _gather(data, rows))
            totals = totals + sums
        self._trainable, self._fixed, self._optimizer_state = state
        return np.asarray(totals)

    def evaluate(self, data: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        outputs, totals = self._evaluate(self._trainable, self._fixed, data)
        return np.asarray(outputs), np.asarray(totals)

    def state(self) -> list[Any]:
        """The model's variables, in a form that later training leaves alone."""
        variables = [*self._model.trainable_variables, *self._model.non_trainable_variables]
        values = dict(zip(map(id, variables), [*self._trainable, *self._fixed], strict=True))
        return [values[id(variable)] for variable in self._model.variables]

    def restore(self, state: Sequence[Any]) -> None:
        values = dict(zip(map(id, self._model.variables), map(keras.ops.convert_to_tensor, state), strict=True))
        self._trainable = [values[id(variable)] for variable in self._model.trainable_variables]
        self._fixed = [values[id(variable)] for variable in self._model.non_trainable_variables]

    def reset_optimizer(self) -> None:
        self._optimizer_state = self._fresh_optimizer


@jax.jit
def _gather(data: Sequence[Any], rows: Any) -> list[Any]:
    return [values[rows] for values in data]
