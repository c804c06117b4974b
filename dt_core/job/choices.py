"""What a job picks by name, with keys of its own: a step, or the space of a map."""

import json
import pkgutil
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib import import_module
from typing import Any, ClassVar

from dt_core.errors import InputError, located, require_known, unknown
from dt_core.job.schema import Settings
from dt_core.job.validation import validate_against


@dataclass(frozen=True)
class Choice:
    settings: Settings  # the job's values for its keys

    name: ClassVar[str]
    keys: ClassVar[dict[str, Settings]] = {}  # each one's JSON Schema, with a description
    revision: ClassVar[int] = 0  # raise it with any change to its numbers, so that no earlier task is reused
    required: ClassVar[tuple[str, ...]] = ()
    one_of: ClassVar[tuple[str, ...]] = ()  # exactly one of these is needed

    def __getitem__(self, key: str) -> Any:
        return self.settings[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self.settings.get(key, default)

    def resolved(self) -> Settings:
        """Its keys as the resolved job has them."""
        return self.settings


class Choices[Kind: Choice]:
    """The table of every named subclass of `base` in a package. A job gives the name under `key`."""

    def __init__(self, package: str, base: Any, key: str) -> None:
        self._package, self._base, self.key = package, base, key
        self._checked = lru_cache(maxsize=256)(self._check)

    @cached_property
    def kinds(self) -> dict[str, type[Kind]]:
        names = [module.name for module in pkgutil.iter_modules(import_module(self._package).__path__)]
        members = [value for name in names for value in vars(import_module(f"{self._package}.{name}")).values()]
        classes = [value for value in members if isinstance(value, type) and issubclass(value, self._base)]
        return {vars(kind)["name"]: kind for kind in classes if "name" in vars(kind)}

    def one(self, spec: Settings, place: str = "") -> Kind:
        """`place` is where the job has it, for messages."""
        return self._checked(json.dumps(spec, default=repr), place)

    def each(self, specs: list[Settings], place: str = "") -> list[Kind]:
        return [self.one(spec, f"{place}.{number}") for number, spec in enumerate(specs)]

    def unchecked(self, spec: Settings) -> Kind:
        """For describing a job that has run, in which "tuned" may stand for a value."""
        return _filled(self.kinds[spec[self.key]], {key: spec[key] for key in spec if key not in (self.key, "comment")})

    def _check(self, text: str, place: str) -> Kind:
        settings = json.loads(text)
        settings.pop("comment", None)
        name = settings.pop(self.key)
        with located(place):
            if name not in self.kinds:
                raise unknown(self.key, name, self.kinds)
            kind = self.kinds[name]
            require_known(f"{name} key", settings, kind.keys)
            if missing := [key for key in kind.required if key not in settings]:
                raise InputError(f'{name} needs "{missing[0]}".')
            if kind.one_of and len(settings.keys() & kind.one_of) != 1:
                raise InputError(f"{name} needs {' or '.join(map(json.dumps, kind.one_of))}, but not both.")
        validate_against(settings, {"properties": kind.keys}, place)
        return _filled(kind, settings)


def _filled[Kind: Choice](kind: type[Kind], settings: Settings) -> Kind:
    return kind({key: rule["default"] for key, rule in kind.keys.items() if "default" in rule} | settings)
