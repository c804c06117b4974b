"""Expands `models` and `sweep` into jobs of one model each."""

import copy
import json
import math
import re
from collections.abc import Iterator
from itertools import product
from typing import Any

from dt_core.errors import InputError, listing, located, unknown
from dt_core.job.reading import set_path
from dt_core.job.schema import Settings
from dt_core.job.validation import validate
from dt_core.names import portable

MAX_COMBINATIONS = 10_000


def grid(values: dict[str, list[Any]], place: str) -> list[Settings]:
    """Every combination, the last key changing fastest. With no keys, one empty combination."""
    if (count := math.prod(map(len, values.values()))) > MAX_COMBINATIONS:
        raise InputError(f"{place}: that is {count:,} combinations, and at most {MAX_COMBINATIONS:,} are allowed.")
    return [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]


def variants(job: Settings) -> Iterator[tuple[str, Settings]]:
    """Each with the name that is added to its stem."""
    models = job.get("models", {"": job.get("model")})
    shared = {key: value for key, value in job.items() if key not in ("models", "sweep")}
    for name, model in models.items():
        own = {**shared, "model": model and dict(model), "analysis": dict(job["analysis"])}
        before = len(own["analysis"].get("steps", ()))
        for section, key in (("data", "prepare"), ("analysis", "steps")) if name else ():
            if steps := own["model"].pop(key, None):
                own[section] = own[section] | {key: [*own[section].get(key, ()), *steps]}
        with located("analysis.tune"):
            if tune := _for_model(own["analysis"].pop("tune", {}), name, models, before):
                own["analysis"]["tune"] = tune
        with located("sweep"):
            sweep = _for_model(job.get("sweep", {}), name, models, before)
            if both := sweep.keys() & tune.keys():
                raise InputError(f"{listing(both)} is also tuned, which would override each swept value. Choose one.")
        combinations = grid(sweep, "sweep")
        for label, combination in zip(_labels(combinations), combinations, strict=True):
            variant = copy.deepcopy(own)
            with located(combination and f"sweep, with {label}"):
                for path, value in combination.items():
                    set_path(variant, path, copy.deepcopy(value))
                if combination:
                    validate(variant)
            yield "_".join(filter(None, [name, label])), variant


def _for_model(values: Settings, name: str, models: Settings, n_shared_steps: int) -> Settings:
    """`models.svm.x` is `model.x` for that model, and nothing for the others."""
    own = {}
    for path, options in values.items():
        owner = next((known for known in models if path.startswith(f"models.{known}.")), None)
        if owner is None and path.startswith("models."):
            raise unknown("model", path.split(".")[1], filter(None, models))
        if owner in (None, name):
            if step := re.fullmatch(rf"models\.{re.escape(name)}\.steps\.(\d+)(.*)", path):
                path = f"analysis.steps.{n_shared_steps + int(step[1])}{step[2]}"
            own[path.replace(f"models.{name}.", "model.", 1)] = options
    return own


def _labels(combinations: list[Settings]) -> list[str]:
    """Such as `C-0.1_k-100`; numbers when that would be long or ambiguous."""
    labels = [
        "_".join(portable(f"{path.rpartition('.')[2]}-{_text(value)}") for path, value in combination.items())
        for combination in combinations
    ]
    if (
        len({label.casefold() for label in labels}) < len(labels)
        or max(map(len, labels)) > 60
        or "---" in "".join(labels)
    ):
        return [f"sweep-{number}" for number in range(1, len(labels) + 1)]
    return labels


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_text, value))
    return value if isinstance(value, str) else json.dumps(value, default=repr)
