"""The one statement of each key's type, default and meaning: schema.json, with each method's keys.json added."""

import copy
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from dt_core.errors import InputError, listing

Settings = dict[str, Any]
_METHODS = Path(__file__).parents[1] / "methods"


@cache
def method_keys() -> dict[str, Settings]:
    """The table of methods, by folder. It is JSON so that a typing mistake is reported before any slow import."""
    table = {}
    for path in sorted(_METHODS.glob("*/keys.json")):
        empty = {"backends": [path.parent.name], "outputs": [], "outputs_on_request": [], "analysis": {}}
        table[path.parent.name] = empty | json.loads(path.read_bytes())
    return table


def of_all_methods(entry: str) -> list[str]:
    return list(dict.fromkeys(name for keys in method_keys().values() for name in keys[entry]))


def common_schema() -> Settings:
    return json.loads(Path(__file__).with_name("schema.json").read_bytes())


@cache
def job_schema() -> Settings:
    schema = common_schema()
    model, analysis, output = (schema["$defs"][name]["properties"] for name in ("model", "analysis", "output"))
    for keys in method_keys().values():
        model |= keys["model"]
        analysis |= keys["analysis"]
    model["backend"]["enum"] = of_all_methods("backends")
    analysis["metric"]["enum"] = of_all_methods("metrics")
    output["output_file_types"]["items"]["enum"] += of_all_methods("outputs") + of_all_methods("outputs_on_request")
    steps = {"prepare": schema["$defs"]["data"]["properties"]["prepare"], "steps": analysis["steps"]}
    schema["properties"]["models"]["additionalProperties"] = schema["$defs"]["model"] | {"properties": model | steps}
    return schema


def section_schema(section: str) -> Settings:
    return job_schema()["$defs"][section]


def with_defaults(settings: Mapping[str, Any], schema: Mapping[str, Any]) -> Settings:
    """A copy of valid settings in the schema's order, with defaults filled in and comments left out."""
    filled = {}
    for key, rule in schema["properties"].items():
        if key == "comment" or (key not in settings and "default" not in rule):
            continue
        value = settings.get(key, rule.get("default"))
        nested = rule.get("additionalProperties") is False and isinstance(value, dict)
        filled[key] = with_defaults(value, rule) if nested else copy.deepcopy(value)
        if "integer" in rule.get("type", ()) and isinstance(value, float):
            filled[key] = int(value)  # JSON Schema counts 5.0 as a whole number
    return filled


def method_name(model: Mapping[str, Any], *, has_object: bool = False) -> str:
    """The method that a `model` section asks for. `has_object` says that a script passed an estimator or function."""
    found = [name for name, keys in method_keys().items() for kind in keys["kinds"] if kind in model]
    if has_object:
        found += [name for name, keys in method_keys().items() if keys.get("takes_objects")]
    if len(found) != 1:
        raise InputError(f"model: give exactly one of {listing(map(json.dumps, of_all_methods('kinds')))}.")
    return found[0]


def method_of_job(job: Settings) -> str:
    """Of a resolved job, which always names its backend."""
    return next(name for name, keys in method_keys().items() if job["model"]["backend"] in keys["backends"])


def can_permute(job: Settings) -> bool:
    return "permutations" in method_keys()[method_of_job(job)]["common_keys"]


def keys_for(method: str, section: str, settings: Settings) -> Settings:
    """A section without the defaults of other methods. Any other setting of theirs is refused."""
    keys, defaults = method_keys()[method], with_defaults({}, section_schema(section))
    own = {*keys[section], *keys["common_keys"], "backend"}
    for key, value in settings.items():
        if key not in own and value != defaults.get(key):
            advice = keys.get("advice", {}).get(key, "Remove it.")
            raise InputError(f"{section}.{key}: has no effect in {method}. {advice}")
    if settings.get("backend", keys["backends"][0]) not in keys["backends"]:
        raise InputError(f'{section}.backend: "{settings["backend"]}" cannot fit this model. Leave it out.')
    return {key: value for key, value in settings.items() if key in own}
