"""Access to schema.json, the one statement of each key's type, default and meaning."""

import copy
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

Settings = dict[str, Any]


@cache
def job_schema() -> Settings:
    return json.loads(Path(__file__).with_name("schema.json").read_bytes())


def section_schema(section: str) -> Settings:
    return job_schema()["$defs"][section]


def with_defaults(settings: Mapping[str, Any], schema: Mapping[str, Any]) -> Settings:
    """A copy of valid settings in the schema's order, with defaults filled in and comments left out."""
    filled = {}
    for key, rule in schema["properties"].items():
        if key == "comment" or (key not in settings and "default" not in rule):
            continue
        value = settings.get(key, rule.get("default"))
        nested = "properties" in rule and isinstance(value, dict)
        filled[key] = with_defaults(value, rule) if nested else copy.deepcopy(value)
        if "integer" in rule.get("type", ()) and isinstance(value, float):
            filled[key] = int(value)  # JSON Schema counts 5.0 as a whole number
    return filled
