"""Finds a job's input files: beside the job file, or in the working directory."""

import filecmp
from pathlib import Path

from dt_core.errors import InputError, suggestion


def _candidates(name: str, job_folder: Path) -> list[Path]:
    path = Path(name).expanduser()
    return list(dict.fromkeys((folder / path).resolve() for folder in (job_folder, Path.cwd())))


def look_for(name: str, job_folder: Path) -> Path | None:
    try:
        found = [path for path in _candidates(name, job_folder) if path.exists()]
    except (OSError, ValueError, RuntimeError):  # text that cannot be a path on this system
        return None
    if len(found) == 2 and not filecmp.cmp(*found, shallow=False):
        raise InputError(
            f'"{name}" could be {found[0]} or {found[1]}, which differ. Rename one, or give the whole path.'
        )
    return found[0] if found else None


def find_input(name: str, job_folder: Path) -> Path:
    found = look_for(name, job_folder)
    if found is None:
        places = _candidates(name.replace("\0", ""), job_folder)
        nearby = [file.name for place in places for file in place.parent.glob("*")]
        raise InputError(
            f'cannot find "{name}". {suggestion(Path(name).name, nearby)}Looked for {" and ".join(map(str, places))}.'
        )
    return found
