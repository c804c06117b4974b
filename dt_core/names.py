"""Ordering and matching the names that people give to files, subjects and attributes."""

import re
from collections.abc import Iterable

from dt_core.errors import unknown

_GROUPING = re.compile(r"(run|block|chunk|session|subject|source_file)s?([ _-]?(id|no|nr|num|number|idx|index))?", re.I)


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


def is_grouping_name(name: str) -> bool:
    """Whether samples that share a value of this attribute are unlikely to be independent."""
    return _GROUPING.fullmatch(name) is not None


def portable(name: object) -> str:
    """Text made safe as part of a file name on every system."""
    return re.sub(r"[^\w.+=-]", "-", str(name))


def as_list(names: str | Iterable[str] | None) -> list[str]:
    """Jobs may give one name where a list is allowed."""
    return [names] if isinstance(names, str) else list(names or ())
