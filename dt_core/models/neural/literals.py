"""Reads strings such as "keras.regularizers.l2(0.01)". They are parsed, never evaluated."""

import ast
import inspect
from typing import Any

import keras

from dt_core.errors import InputError, unknown

_FAMILIES = {"regularizer": keras.regularizers, "initializer": keras.initializers, "constraint": keras.constraints}


def keras_argument(name: str, value: Any) -> Any:
    """A layer's argument as Keras takes it."""
    if isinstance(value, list):
        return tuple(keras_argument(name, item) for item in value)
    family = name.rpartition("_")[2]
    if family in _FAMILIES and isinstance(value, str) and ("(" in value or "." in value):
        return _construct(value, family)
    return value


def _construct(text: str, family: str) -> Any:
    try:
        node = ast.parse(text.strip(), mode="eval").body
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        *prefix, name = ast.unparse(call.func).split(".")
        arguments = [ast.literal_eval(argument) for argument in call.args]
        keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        if not set(prefix) <= {"tf", "tensorflow", "keras", f"{family}s"}:
            raise ValueError("not a Keras name")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(
            f'cannot read "{text}" as a Keras {family}. Write a name with plain numbers, '
            'as in "keras.regularizers.l2(0.01)".'
        ) from error
    known = {key: value for key, value in vars(_FAMILIES[family]).items() if inspect.isclass(value)}
    if name not in known:
        raise unknown(family, name, known)
    return known[name](*arguments, **keywords)
