"""Checks a job against the schema, and words each fault for a reader who does not program."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from dt_core.errors import InputError, listing, suggestion, unknown
from dt_core.job.schema import Settings, job_schema, section_schema

_TYPE_WORDS = {
    "object": "an object in { }",
    "array": "a list in [ ]",
    "string": "text in double quotes",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "null",
}
_BOUND_WORDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be above {}",
    "exclusiveMaximum": "must be below {}",
    "minItems": "needs at least {} entries",
    "maxItems": "may have at most {} entries",
    "minProperties": "must not be empty",
    "minLength": "must not be empty",
}
_SECTIONS = ("data", "model", "analysis", "output")
_MOST_FAULTS_SHOWN = 10


def validate(settings: Any, section: str | None = None) -> None:
    """Raise one InputError that lists the faults of a whole job, or of one section."""
    schema = job_schema() if section is None else {**section_schema(section), "$defs": job_schema()["$defs"]}
    validate_against(settings, schema, section)


def validate_against(settings: Any, schema: Settings, place: str | None) -> None:
    faults = []
    for error in Draft202012Validator(schema).iter_errors(settings):
        path = [place, *error.absolute_path]
        if error.validator == "required":
            faults += [f"{_json_path([*path, key])}: {text}" for key, text in _missing(error)]
        else:
            faults += [f"{_json_path(path)}: {text}" for text in _explain(error)]
    if faults:
        raise InputError("\n".join(list(dict.fromkeys(faults))[:_MOST_FAULTS_SHOWN]))


def _json_path(parts: Iterable[object]) -> str:
    return ".".join(str(part) for part in parts if part is not None) or "the job"


def _missing(error: Any) -> Iterator[tuple[str, str]]:
    """A key that is only misspelt is reported as that."""
    rules = error.schema["properties"]
    misspelt = [key for key in error.instance if key not in rules and "additionalProperties" in error.schema]
    for key in error.validator_value:
        if key not in error.instance and not suggestion(key, misspelt):
            choices = rules[key].get("enum")
            yield key, f"is missing. Choose from: {listing(choices)}." if choices else "is missing."


def _explain(error: ValidationError) -> Iterator[str]:
    rule: Any = error.validator_value
    schema: Any = error.schema
    given: Any = error.instance
    match error.validator:
        case "additionalProperties":
            yield from (_unknown_key(key, schema) for key in given if key not in schema["properties"])
        case "enum":
            yield f"{_show(given)} is not allowed. {suggestion(given, rule)}Choose from: {listing(rule, 30)}."
        case "type":
            kinds = [rule] if isinstance(rule, str) else rule
            yield f"must be {' or '.join(_TYPE_WORDS[kind] for kind in kinds)}, not {_show(given)}." + _help(schema)
        case "maxLength":
            yield f"may have at most {rule:,} characters."
        case "pattern":
            yield f"must be {schema['title']}, not {_show(given)}."
        case str(bound) if bound in _BOUND_WORDS:
            yield f"{_BOUND_WORDS[bound].format(rule)}, but is {_show(given)}."
        case _:
            yield error.message


def _unknown_key(key: str, schema: Any) -> str:
    if key in ("sweep", "models"):
        return f'"{key}" belongs at the top of the job, beside "data" and "analysis". Move it there.'
    for section in _SECTIONS:
        if key in section_schema(section)["properties"]:
            return f'"{key}" belongs directly in the "{section}" section. Move it there.'
    return str(unknown("key", key, [name for name in schema["properties"] if name != "$schema"]))


def _help(schema: Any) -> str:
    """An object's form is hard to guess."""
    return f" It is: {schema['description']}" if "object" in schema["type"] and "description" in schema else ""


def _show(value: object) -> str:
    text = json.dumps(value, default=repr, ensure_ascii=False)
    return text if len(text) <= 80 else text[:77] + "..."
