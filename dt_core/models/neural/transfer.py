"""Carries weights from one network into another, and freezes layers."""

from typing import Any

import numpy as np

from dt_core.errors import InputError, shape_text, unknown
from dt_core.models.estimator import InitialWeights
from dt_core.models.neural.own_layers import ClassSimilarity


def weighted_layers(model: Any) -> list[Any]:
    return [layer for layer in model.layers if layer.weights and not isinstance(layer, ClassSimilarity)]


def weights_of(model: Any, seen: np.ndarray, *, same_target: bool = True) -> InitialWeights:
    layers = [layer.get_weights() for layer in weighted_layers(model)]
    values = np.concatenate([array.ravel() for arrays in layers for array in arrays], dtype=np.float32)
    return InitialWeights(values, [[list(array.shape) for array in arrays] for arrays in layers], same_target, seen)


def load_weights(model: Any, initial: InitialWeights) -> None:
    """For another target, the output layer keeps its new weights."""
    layers, position = weighted_layers(model), 0
    advice = "Give this job the model that was saved; its layers are in that job's job_resolved.json."
    if len(layers) != len(initial.shapes):
        raise InputError(f"the saved model has {len(initial.shapes)} layers with weights, not {len(layers)}. {advice}")
    for layer, shapes in zip(layers if initial.same_target else layers[:-1], initial.shapes, strict=False):
        if [list(weight.shape) for weight in layer.weights] != shapes:
            raise InputError(
                f"a {type(layer).__name__} layer has weights of {shape_text(layer.weights[0].shape)}, but in the "
                f"saved model they are {shape_text(shapes[0])}. {advice}"
            )
        for weight, shape in zip(layer.weights, shapes, strict=True):
            size = int(np.prod(shape))
            weight.assign(initial.values[position : position + size].reshape(shape))
            position += size


def freeze(model: Any, which: bool | int | list[str]) -> None:
    """All but the output layer; the first so many that have weights; or by name."""
    if isinstance(which, list):
        layers = [named_layer(model, name) for name in which]
    else:
        layers = weighted_layers(model)[: -1 if which is True else which]
    for layer in layers:
        layer.trainable = False
    if which and not model.trainable_variables:
        raise InputError("that freezes every layer, which leaves nothing to train.")


def named_layer(model: Any, name: str) -> Any:
    layers = {layer.name: layer for layer in model.layers}
    if name not in layers:
        given = [own for own, layer in layers.items() if getattr(layer, "named_by_user", "input_layer" not in own)]
        raise unknown("layer named", name, given)
    return layers[name]
