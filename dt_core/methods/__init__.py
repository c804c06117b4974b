"""The kinds of analysis. Each is a folder with keys.json, and method.py, which has its METHOD."""

from functools import cache
from importlib import import_module
from typing import Any

from dt_core.job.schema import method_keys
from dt_core.methods.base import Method
from dt_core.spaces.base import SPACES
from dt_core.steps.preparing import PREPARE_STEPS


def method_named(name: str) -> Method:
    """Imported only when a job needs it."""
    return import_module(f"dt_core.methods.{name}.method").METHOD


@cache
def all_choices() -> dict[str, Any]:
    """By key: the names that it takes, or a table of Choices."""
    choices: dict[str, Any] = {"prepare": PREPARE_STEPS, "map": SPACES}
    for name in method_keys():
        choices |= method_named(name).choices()
    return choices
