"""What DTData, DTModel, DTAnalysis and DTOutput share: a job section's keys as attributes."""

import copy
import os
from collections.abc import Mapping
from typing import Any, ClassVar

from dt_core.errors import located, unknown
from dt_core.job.schema import Settings, section_schema, with_defaults
from dt_core.job.validation import validate


class Section:
    """Keys can be read and changed until the run, which validates them. A misspelt key fails at once."""

    section: ClassVar[str]
    companions: ClassVar[tuple[str, ...]] = ()  # public attributes that are not job keys

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._given: Settings = {}
        self._validated = ""
        for key, value in settings.items():
            setattr(self, key, value)

    def __getattr__(self, key: str) -> Any:
        rule = section_schema(self.section)["properties"].get(key)
        if rule is None:
            raise AttributeError(f"{type(self).__name__} has no attribute {key!r}")
        if key not in self._given and isinstance(rule.get("default"), dict | list):
            # Kept, so that `analysis.backend_options["epochs"] = 5` takes effect.
            self._given[key] = copy.deepcopy(rule["default"])
        return self._given.get(key, rule.get("default"))

    def __setattr__(self, key: str, value: Any) -> None:
        rules = section_schema(self.section)["properties"]
        if key.startswith("_") or key in self.companions:
            super().__setattr__(key, value)
        elif key not in rules:
            with located(self.section):
                raise unknown("key", key, rules)
        elif value is None and "null" not in rules[key].get("type", ()):
            self._given.pop(key, None)
        else:
            self._given[key] = value

    def __repr__(self) -> str:
        keywords = ", ".join(f"{key}={value!r}" for key, value in self._given.items())
        return f"{type(self).__name__}({keywords})"

    def as_written(self) -> Settings:
        return as_json(self._given)

    def settings(self) -> Settings:
        """The validated keys, with the schema's defaults."""
        written = self.as_written()
        if (text := repr(written)) != self._validated:
            validate(written, self.section)
            self._validated = text
        return with_defaults(written, section_schema(self.section))


def as_json(value: Any) -> Any:
    """A copy with what scripts pass for JSON values (paths, tuples, NumPy numbers) turned into them."""
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_json(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value
