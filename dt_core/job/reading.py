"""Finds and parses job files, and applies `--set` changes to what they hold."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from dt_core.errors import InputError, located, suggestion
from dt_core.job.schema import Settings
from dt_core.names import natural_key

MAX_FILE_BYTES = 32 * 2**20
MAX_NESTING = 32
_WRITTEN_BY_A_RUN = ("_job_config.json", "_job_resolved.json")


def job_files(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the JSON files directly inside the folders named, each once."""
    files = []
    for path in paths:
        if path.is_dir():
            inside = [
                file
                for file in path.glob("[!.]*")
                if file.suffix.lower() == ".json" and not file.name.endswith(_WRITTEN_BY_A_RUN)
            ]
            if not inside:
                raise InputError(
                    f"{path}: this folder holds no .json job files. Those that a run wrote must be named one by one."
                )
            files += sorted(inside, key=natural_key)
        elif path.exists():
            files.append(path)
        else:
            nearby = [file.name for file in path.parent.glob("*.json")]
            raise InputError(f"{path}: there is no such job file or folder. {suggestion(path.name, nearby)}")
    return list({file.resolve(): file for file in files}.values())


def read_job_file(path: Path) -> Any:
    with located(path):
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise InputError(f"a job file may be at most {MAX_FILE_BYTES >> 20} MB. Is this a data file?")
            return parse_job(path.read_bytes())
        except OSError as error:
            raise InputError(f"cannot be read ({error.strerror}).") from error
        except UnicodeDecodeError as error:
            raise InputError("this is not UTF-8 text. A job is a JSON file; for a data file, use init.") from error


def parse_job(text: str | bytes) -> Any:
    try:
        return _parse(text)
    except json.JSONDecodeError as error:
        raise InputError(_syntax_message(error)) from error


def _parse(text: str | bytes) -> Any:
    try:
        content = json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_refuse_constant)
    except RecursionError:
        _refuse_nesting()
    _check_nesting(content, MAX_NESTING)
    return content


def _without_repeats(pairs: list[tuple[str, Any]]) -> Settings:
    settings: Settings = {}
    for key, value in pairs:
        if key in settings:
            raise InputError(f'"{key}" is given twice in the same {{ }}. Remove one.')
        settings[key] = value
    return settings


def _refuse_constant(name: str) -> NoReturn:
    raise InputError(f"{name} is not a JSON value. Use a number or null.")


def _refuse_nesting() -> NoReturn:
    raise InputError(f"brackets are nested more than {MAX_NESTING} deep, which no job needs.")


def _check_nesting(value: Any, allowed: int) -> None:
    if isinstance(value, dict | list):
        if allowed == 0:
            _refuse_nesting()
        for item in value.values() if isinstance(value, dict) else value:
            _check_nesting(item, allowed - 1)


def _syntax_message(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "the file is empty."
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if "trailing comma" in error.msg or (before.endswith(",") and after.startswith(("}", "]"))):
        fix = "Remove the comma before the closing bracket."
    elif "escape" in error.msg:
        fix = "Write paths with / or with doubled backslashes."
    elif after.startswith(("'", "\u2018", "\u201c", "\u201d")):
        fix = 'Use straight double quotes (").'
    elif after.startswith(("//", "#", "/*")):
        fix = 'JSON has no comments: use a "comment" key.'
    elif after.startswith(("True", "False", "None")):
        fix = "Write true, false or null, in lower case."
    else:
        fix = "Look for a missing comma, quote or bracket at or just before this place."
    line = error.doc.split("\n")[error.lineno - 1]
    excerpt = line[max(0, error.colno - 60) : error.colno + 40].strip()
    return f"broken JSON at line {error.lineno}, column {error.colno} ({error.msg}): {excerpt}\n{fix}"


def parse_change(assignment: str) -> tuple[str, Any]:
    """`key.path=value` as a pair. The value is JSON if it can be, and text otherwise."""
    path, equals, text = assignment.partition("=")
    if not (path and equals):
        raise InputError(f"--set {assignment}: write it as key.path=value, such as analysis.nits=10.")
    try:
        return path, _parse(text)
    except json.JSONDecodeError:
        return path, text


def set_path(job: Settings, path: str, value: Any) -> None:
    """Set `model.layers.0.units` and the like in place, making missing objects on the way."""
    keys = path.split(".")
    holder: Any = job
    for depth, key in enumerate(keys):
        place: str | int = key
        if isinstance(holder, list) and key.isdecimal() and int(key) < len(holder):
            place = int(key)
        elif not isinstance(holder, dict):
            kind = f"a list of {len(holder)}, numbered from 0" if isinstance(holder, list) else "one value"
            raise InputError(f'cannot set {path}: "{".".join(keys[:depth])}" is {kind}.')
        if depth == len(keys) - 1:
            holder[place] = value
        else:
            holder = holder.setdefault(place, {}) if isinstance(holder, dict) else holder[place]
