"""The kinds of analysis. Each is a folder with keys.json, and method.py, which has its METHOD."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from dt_core.execution.store import STORE_FOLDER
from dt_core.job.schema import method_keys, method_of_job
from dt_core.methods.base import AnalysisSpec, Method
from dt_core.models.archive import read_description
from dt_core.spaces.base import SPACES
from dt_core.steps.preparing import PREPARE_STEPS
from dt_core.stimuli.sources import Describer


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


def describer(spec: AnalysisSpec) -> Describer:
    """What makes this job's descriptions of stimuli."""
    folder = Path(spec.output["output_location"]).expanduser() / STORE_FOLDER / ".features" if spec.output else None
    return Describer(folder, _saved_layers)


def _saved_layers(path: Path, samples_of: Callable[[tuple[int, ...]], Any], is_trained: bool) -> dict[str, Any]:
    description = read_description(path)
    model = method_named(method_of_job(description["job"])).load_model(path, description, ())
    return model.layer_outputs(samples_of(model.layout.shape), is_trained=is_trained)
