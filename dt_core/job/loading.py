"""From whatever names jobs (files, folders, dicts, lists) to jobs that satisfy the schema."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dt_core.errors import InputError, located
from dt_core.job.original import translate
from dt_core.job.reading import job_files, read_job_file, set_path
from dt_core.job.schema import Settings
from dt_core.job.section import as_json
from dt_core.job.validation import validate
from dt_core.job.variants import variants

JobSource = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any]


@dataclass(frozen=True)
class Entry:
    written: Settings
    folder: Path  # where its inputs are looked for
    default_stem: str
    place: str  # for messages
    variants: dict[str, Settings] = field(default_factory=dict)  # jobs of one model each, in today's form, by name
    assumed_independent: bool = False  # it has no `group_by`, as the original DeLINEATE had none


def read_jobs(source: JobSource, changes: Mapping[str, Any], folder: str | Path = ".") -> list[Entry]:
    """Raises one error that lists the faults of all the jobs."""
    items = list(source) if isinstance(source, list | tuple) else [source]
    files = job_files(Path(item) for item in items if isinstance(item, str | os.PathLike))
    given = [as_json(item) for item in items if not isinstance(item, str | os.PathLike)]
    entries: list[Entry] = []
    faults = []
    for file in files:
        try:
            entries += _entries(read_job_file(file), file.parent, file.stem, str(file))
        except InputError as error:
            faults.append(str(error))
    if given or not files:
        entries += _entries(given, Path(folder), "job", "")
    for number, entry in enumerate(entries):
        try:
            with located(entry.place):
                entries[number] = _checked(entry, changes)
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError("\n".join(faults))
    return entries


def _entries(content: Any, folder: Path, stem: str, place: str) -> Iterator[Entry]:
    jobs = content if isinstance(content, list) else [content]
    if not jobs:
        raise InputError(f"{place or 'jobs'}: the list of jobs is empty.")
    if len(jobs) == 1:
        yield Entry(jobs[0], folder, stem, place)
        return
    for number, job in enumerate(jobs, start=1):
        yield Entry(job, folder, f"{stem}_{number}", f"{place}, job {number}".lstrip(", "))


def _checked(entry: Entry, changes: Mapping[str, Any]) -> Entry:
    if isinstance(entry.written, dict):
        for path, value in changes.items():
            set_path(entry.written, path, as_json(value))
    job, assumed_independent = translate(entry.written)
    validate(job)
    if ("model" in job) == ("models" in job):
        raise InputError('a job needs either "model" (one) or "models" (several, by name).')
    return replace(entry, variants=dict(variants(job)), assumed_independent=assumed_independent)
