"""Puts a draft through the command line's own validation, and finds what the forms offer from its data."""

import copy
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dt_core.cli.init.data_section import propose_data
from dt_core.cli.init.first_job import description, proposals
from dt_core.data.selection import ordered_values
from dt_core.errors import DelineateError, InputError, quietly
from dt_core.job.original import translate
from dt_core.job.schema import Settings

_MOST_VALUES = 60
_PLACE = re.compile(r"\b((?:data|models?|analysis|output)(?:\.[\w-]+)*)[:,] (.*)")


@dataclass
class Checked:
    holds: list[str] = field(default_factory=list)  # the data, in words
    attributes: dict[str, list[Any]] = field(default_factory=dict)  # with their values, if those are few
    parameters: list[str] = field(default_factory=list)  # of the loader
    layers: list[tuple[str, str, int]] = field(default_factory=list)
    model: Settings = field(default_factory=dict)  # resolved
    model_name: str = ""
    n_fits: int = 0
    faults: list[str] = field(default_factory=list)


class Checker:
    """It is handed DTJob and DTData, which nothing in this package may import."""

    def __init__(self, job_class: Any, data_class: Any) -> None:
        self._job_class, self._data_class = job_class, data_class
        self._recent: dict[str, Any] = {}

    def check(self, job: Settings, folder: Path, model_name: str) -> Checked:
        checked = Checked()
        for step in (self._describe, self._plan):
            try:
                with quietly():
                    step(copy.deepcopy(job), folder, model_name, checked)
            except DelineateError as error:
                checked.faults = str(error).splitlines()
            except Exception as error:  # a half-typed job must not take the page down
                checked.faults = [f"{type(error).__name__}: {error}"]
        return checked

    def first_job(self, name: str) -> Settings:
        """As `init` writes it; or only a data section, if the file says too little."""
        job: Settings = {"data": {"loader_params": {"path": name} if ".nii" not in name else {"images": name}}}
        try:
            with quietly():
                job["data"], dataset = propose_data(name, lambda section: self._data_class(**section).load())
                return next(filter(self._runs, proposals(job["data"], dataset)), job)
        except InputError:
            return job

    def _runs(self, job: Settings) -> bool:
        return not self.check(job, Path(), "").faults

    def _data(self, section: Settings, folder: Path) -> Any:
        """Files are not read again for every keystroke."""
        key = repr((section, folder))
        self._recent = dict(list(self._recent.items())[-2:])
        self._recent[key] = self._recent.pop(key, None) or self._data_class(job_folder=folder, **section)
        return self._recent[key]

    def _describe(self, job: Settings, folder: Path, model_name: str, checked: Checked) -> None:
        section = translate(job)[0].get("data", {})
        data = self._data({key: value for key, value in section.items() if key != "select"}, folder)
        checked.parameters = data.loader_parameters()
        loop_over = job.get("analysis", {}).get("loop_over")
        dataset = data.preview(loop_over if isinstance(loop_over, str) else None)
        checked.holds = list(description(dataset))
        for name, values in dataset.attributes.items():
            checked.attributes[name] = ordered_values(values) if values.nunique() <= _MOST_VALUES else []

    def _plan(self, job: Settings, folder: Path, model_name: str, checked: Checked) -> None:
        whole = self._job_class(job, job_folder=folder)
        whole.validate()
        analysis = next((each for each in whole.analyses if each.name.endswith(f"_{model_name}")), whole.analyses[0])
        analysis.data, analysis.output = self._data(analysis.data.as_written(), folder), None
        plan = analysis.plan()
        checked.layers, checked.model, checked.n_fits, checked.faults = plan.layers, plan.job["model"], plan.n_fits, []
        checked.model_name = plan.model_name


def by_field(faults: list[str], fields: Iterable[str], model_place: str) -> dict[str, str]:
    """Each fault under the longest field that its place starts with."""
    found, fields = {}, set(fields)
    for match in filter(None, map(_PLACE.search, faults)):
        keys = re.sub(r"^model\b", lambda _: model_place, match[1]).split(".")
        if known := [name for end in range(len(keys), 0, -1) if (name := ".".join(keys[:end])) in fields]:
            found[known[0]] = match[2]
    return found
