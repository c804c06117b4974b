"""Builds a Keras model from a job's list of layers, and says which layer is wrong when it cannot."""

import inspect
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import keras

from dt_core.errors import DelineateError, InputError, located, log, shape_text, suggestion, unknown
from dt_core.neural.literals import keras_argument

LayerSpec = dict[str, Any]
_NOT_ARGUMENTS = ("layer_type", "comment", "input_shape")
_ARGUMENTS_OF_ALL = ("name", "dtype", "trainable", "activity_regularizer")


@cache
def keras_class(module: Any, base: type, name: str, kind: str) -> type:
    classes = {key: value for key, value in vars(module).items() if inspect.isclass(value) and issubclass(value, base)}
    for known, found in classes.items():
        if known.casefold() == name.casefold():
            return found
    raise InputError(f'Keras has no {kind} "{name}". {suggestion(name, classes)}See keras.io/api for the list.')


def check_arguments(arguments: Sequence[str], keras_type: type, also: Sequence[str] = ()) -> None:
    allowed = [name for name in inspect.signature(keras_type).parameters if name != "kwargs"]
    for name in arguments:
        if name not in (*allowed, *also):
            raise unknown(f"{keras_type.__name__} argument", name, allowed)


@contextmanager
def explaining_keras(context: str = "") -> Iterator[None]:
    """Keras reports a wrong argument with many kinds of exception, in colour and at length."""
    try:
        yield
    except DelineateError:
        raise
    except Exception as error:
        text = re.sub(r"\x1b\[\d+m", "", str(error)).split("Arguments received by")[0]
        raise InputError(f"{context}Keras says: {' '.join(text.split())}") from error


def complete_layers(layers: Sequence[LayerSpec], n_classes: int, loss: str | None) -> list[LayerSpec]:
    """Fill in the output layer's width and activation."""
    complete = [dict(layer) for layer in layers]
    kinds = [layer["layer_type"].casefold() for layer in complete]
    if "dense" in kinds:
        last_dense = complete[len(kinds) - 1 - kinds[::-1].index("dense")]
        binary = loss is not None and loss.casefold().startswith("binary")
        units = last_dense.setdefault("units", 1 if binary and n_classes == 2 else n_classes or 1)
        if n_classes and kinds[-1] == "dense" and (loss is None or "crossentropy" in loss.casefold()):
            last_dense.setdefault("activation", "sigmoid" if units == 1 or binary else "softmax")
    return complete


def make_layer(spec: LayerSpec, data_format: str | None) -> Any:
    layer_class = keras_class(keras.layers, keras.layers.Layer, spec["layer_type"], "layer")
    arguments = {name: value for name, value in spec.items() if name not in _NOT_ARGUMENTS}
    check_arguments(list(arguments), layer_class, _ARGUMENTS_OF_ALL)
    if data_format and "data_format" in inspect.signature(layer_class).parameters:
        arguments.setdefault("data_format", data_format)
    with explaining_keras():
        for name, value in arguments.items():
            wraps_layer = isinstance(value, dict) and "layer_type" in value  # Bidirectional, TimeDistributed
            arguments[name] = make_layer(value, data_format) if wraps_layer else keras_argument(name, value)
        return layer_class(**arguments)


def check_layers(layers: Sequence[LayerSpec], data_format: str | None) -> None:
    """What can be checked without the data."""
    for place, spec in enumerate(complete_layers(layers, 2, None)):
        if not _is_input(spec):
            with located(f"model.layers.{place}"):
                make_layer(spec, data_format)


def _is_input(spec: LayerSpec) -> bool:
    return spec["layer_type"].casefold() in ("input", "inputlayer")


def build_network(layers: Sequence[LayerSpec], shape: tuple[int, ...], data_format: str | None) -> Any:
    stated = layers[0].get("shape" if _is_input(layers[0]) and "shape" in layers[0] else "input_shape")
    if stated is not None and stated != list(shape):
        raise InputError(
            f"model.layers.0: the input shape is given as {stated}, but each sample is {shape_text(shape)}. "
            "Leave it out, or add a Reshape layer."
        )
    inputs = flow = keras.Input(shape)
    for place, spec in enumerate(layers):
        if _is_input(spec):
            continue
        with located(f"model.layers.{place}"):
            layer = make_layer(spec, data_format)
            misfit = f"{spec['layer_type']} does not fit its input, which is {shape_text(flow.shape[1:])}. "
            with explaining_keras(misfit + _advice(layer, flow.shape[1:])):
                flow = layer(flow)
                if min(flow.shape[1:], default=1) <= 0:
                    raise ValueError("its output would be empty.")
    with located("model.layers"), explaining_keras():
        return keras.Model(inputs, flow)


def fitting_data_format(layers: Sequence[LayerSpec], shape: tuple[int, ...]) -> str:
    """Keras's setting, unless the network can only be built channels-first."""
    usual = keras.config.image_data_format()
    for data_format in (usual, "channels_first"):
        with suppress(InputError):
            build_network(layers, shape, data_format)
            if data_format != usual:
                log.info('This network fits the data only channels-first, so "data_format" is "channels_first".')
            return data_format
    return usual


def _advice(layer: Any, shape: tuple[int, ...]) -> str:
    window = getattr(layer, "kernel_size", None) or getattr(layer, "pool_size", None)
    if window is None:
        return ""
    if len(shape) == len(window):
        widened = [1, *shape] if layer.data_format == "channels_first" else [*shape, 1]
        return f'Put {{"layer_type": "Reshape", "target_shape": {widened}}} before it. '
    if len(shape) == len(window) + 1:
        return f'Use a smaller window or "padding": "same", and check that {layer.data_format} is meant. '
    return ""
