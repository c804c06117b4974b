"""Writes the job reference from the schema: `python -m dt_core.job.reference docs/job_reference.md`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from dt_core.job.schema import Settings, job_schema, section_schema

_INTRODUCTION = """\
# Job reference

<!-- Generated from dt_core/job/schema.json by `python -m dt_core.job.reference docs/job_reference.md`. -->

A job file holds one job or a list of jobs, in JSON. A job has the sections `data`, `model`, `analysis` and `output`.
Unknown and repeated keys are errors. A `comment` key is allowed in the job and in each section. A file may be up to
32 MB and nested 32 deep. Listed jobs with no stem are numbered: `<file>_1`, `<file>_2`.

Inputs are looked for beside the job file and in the working directory; two different files of that name are an error.
"""
_TABLE_HEAD = ["| Key | Meaning | Default |", "|---|---|---|"]


def reference_page() -> str:
    top_level = {key: rule for key, rule in job_schema()["properties"].items() if "description" in rule}
    lines = [_INTRODUCTION, *_TABLE_HEAD, *_rows({"properties": top_level})]
    for name in ("data", "model", "analysis", "output"):
        section = section_schema(name)
        lines += ["", f"## {name}", "", section["description"], "", *_TABLE_HEAD, *_rows(section)]
    return "\n".join(lines) + "\n"


def _rows(schema: Settings, prefix: str = "") -> Iterator[str]:
    for key, rule in schema.get("properties", {}).items():
        if "description" not in rule:
            continue
        choices = [f"`{choice}`" for choice in rule.get("items", rule).get("enum", ()) if isinstance(choice, str)]
        meaning = rule["description"] + (f" Choose from {', '.join(choices)}." if choices else "")
        default = f"`{json.dumps(rule['default'])}`" if rule.get("default", {}) != {} else ""
        yield f"| `{prefix}{key}` | {meaning} | {'required' if key in schema.get('required', ()) else default} |"
        yield from _rows(rule.get("items", rule), f"{prefix}{key}.")


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(reference_page().encode())
