"""Ordering and matching the names that people give to files, subjects and attributes."""

import re
from collections.abc import Iterable

from dt_core.errors import unknown

TRIAL_COUNT = "_n_epochs"  # a loader's count of a recording's trials, rejected ones too; only the join of a log sees it
WINDOW_START, WINDOW_END, SPAN = "window_start", "window_end", "span"  # attributes of a long recording's windows
RUN_TR = "repetition_time"  # an attribute, where runs differ in it
_NUMBERED = r"s?([ _.-]?(id|no|nr|num|number|idx|index))?"
_GROUPINGS = {
    kind: re.compile(f"({spellings}){_NUMBERED}", re.I)
    for kind, spellings in {
        "run": "run",
        "block": "block",
        "chunk": "chunk",
        "session": "session|sess?",
        "subject": "subject|subj|sub|participant|patient|person",
        "file": "source_file",
        "id": "id",
    }.items()
}


def natural_key(name: object) -> list[tuple[int, str]]:
    """Sort key that puts run 2 before run 10."""
    parts = re.split(r"(\d+)", str(name), flags=re.ASCII)
    return [(int(part), "") if place % 2 else (-1, part) for place, part in enumerate(parts)]


def match_name(wanted: str, names: Iterable[str], kind: str) -> str:
    """The name itself, or the only one that differs from it just in letter case."""
    names = list(names)
    if wanted in names:
        return wanted
    alike = [name for name in names if name.casefold() == wanted.casefold()]
    if len(alike) != 1:
        raise unknown(kind, wanted, names)
    return alike[0]


def grouping_names(names: Iterable[str], kinds: str = "|".join(_GROUPINGS)) -> list[str]:
    """Those that say that samples were recorded together. `kinds` narrows them, as in "run|block"."""
    return [name for name in names if any(_GROUPINGS[kind].fullmatch(name) for kind in kinds.split("|"))]


def is_grouping_name(name: str) -> bool:
    return bool(grouping_names([name]))


def is_counter_name(name: str) -> bool:
    """Row and trial numbers give away the class of sorted samples, so they are never features."""
    return re.fullmatch(f"(index|row|sample|trial|epoch|item){_NUMBERED}", name, re.I) is not None


def portable(name: object) -> str:
    """Text made safe as part of a file name on every system."""
    return re.sub(r"[^\w.+=-]", "-", str(name))


def as_list(names: str | Iterable[str] | None) -> list[str]:
    """Jobs may give one name where a list is allowed."""
    return [names] if isinstance(names, str) else list(names or ())
