"""The job file being edited. Forms change it in place, so keys that they do not show stay as they were."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dt_core.files import write_json
from dt_core.job.reading import parse_change, read_job_file
from dt_core.job.schema import Settings

Place = tuple[str | int, ...]
ABSENT: Any = object()


class Draft:
    def __init__(self, path: Path | None = None) -> None:
        self.path, self.number, self.on_change = path, 0, list[Callable[[], object]]()
        self.content = read_job_file(path) if path else {"data": {}, "model": {}, "analysis": {}}
        self._saved = self.text
        self.set_aside: dict[Place, Any] = {}  # models of another kind, for when the user switches back

    @property
    def text(self) -> str:
        return json.dumps(self.content, indent=2, ensure_ascii=False)

    @property
    def is_saved(self) -> bool:
        return self.text == self._saved

    @property
    def job(self) -> Settings:
        """Of a list of jobs, the one being shown."""
        jobs = self.content if isinstance(self.content, list) else [self.content]
        return jobs[self.number] if self.number < len(jobs) and isinstance(jobs[self.number], dict) else {}

    def get(self, place: Place, otherwise: Any = ABSENT) -> Any:
        """With `otherwise` a list or dict, also what stands in for a value of another type."""
        value: Any = self.job
        for key in place:
            present = key in value if isinstance(value, dict) else isinstance(value, list) and key in range(len(value))
            value = value[key] if present else ABSENT
        misfits = isinstance(otherwise, list | dict) and not isinstance(value, type(otherwise))
        return otherwise if value is ABSENT or misfits else value

    def set(self, place: Place, value: Any) -> None:
        """ABSENT removes a key, and with it an optional object that this leaves empty."""
        if value is ABSENT and self.get(place) is ABSENT:
            return
        holder: Any = self.job
        for depth, key in enumerate(place[:-1], start=1):
            if not isinstance(self.get(place[:depth]), dict | list):
                holder[key] = {}
            holder = holder[key]
        if value is not ABSENT:
            holder[place[-1]] = value
        else:
            del holder[place[-1]]
            if not holder and len(place) > 2 + (place[0] == "models"):
                self.set(place[:-1], ABSENT)
        for listener in self.on_change:
            listener()

    def save(self, path: Path) -> None:
        write_json(path, self.content)
        self.path, self._saved = path, self.text


def shown(value: Any, *, is_text: bool) -> str:
    """As a field shows it: text without quotes, unless it would then be read as something else."""
    if value is ABSENT:
        return ""
    is_plain = isinstance(value, str) and (is_text or typed(value, []) == value)
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def typed(text: str, kinds: list[str]) -> Any:
    """What was typed, as JSON if it can be. Where a list is allowed, its brackets and quotes may be left out."""
    if not text.strip():
        return ABSENT
    value = text if kinds == ["string"] else parse_change(f"_={text}")[1]
    if kinds != ["string"] and text.strip() in ("True", "False", "None"):
        return {"True": True, "False": False}.get(text.strip())
    is_listed = bool(re.fullmatch(r"[-\d. ]+(,[-\d. ]+)+", text)) and kinds != ["string"]
    is_listed |= kinds == ["array"] or ("array" in kinds and "," in text)
    if is_listed and not isinstance(value, list | dict) and text.strip()[0] not in '[{"':
        return [typed(item.strip(), []) for item in text.split(",") if item.strip()]
    return value
