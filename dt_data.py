"""DTData: samples, one attribute table, and named axes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.dataset import Axes, Dataset, make_dataset
from dt_core.data.loading import LoaderCall, plan_call
from dt_core.data.parts import Part, finite_matrix
from dt_core.data.selection import ordered_values, selected
from dt_core.errors import InputError, located
from dt_core.job.schema import Settings
from dt_core.job.section import Section
from dt_core.splits.design import complete_column


class DTData(Section):
    """Arrays in memory, `DTData(samples, attributes)`, or the keys of a job's `data` section.

    `samples` has samples first. `attributes` is a dict or DataFrame with one value per sample. `axes` may
    describe the other axes: `{"names": ["channel", "time"], "times": seconds}`. Files are read when first
    needed, and looked for in `job_folder` and in the working directory.
    """

    section = "data"

    def __init__(
        self,
        samples: Any = None,
        attributes: Any = None,
        axes: Any = None,
        *,
        job_folder: str | Path = ".",
        **settings: Any,
    ) -> None:
        super().__init__(settings)
        self._in_memory = None if samples is None else make_dataset(samples, attributes, axes)
        self._job_folder = Path(job_folder).resolve()
        self._loaded: tuple[object, Dataset] | None = None

    @property
    def samples(self) -> np.ndarray:
        return self.load().samples

    @property
    def attributes(self) -> pd.DataFrame:
        return self.load().attributes

    @property
    def axes(self) -> Axes:
        return self.load().axes

    def resolved(self) -> Settings:
        """The section with its loader named and its paths absolute. Reads no data."""
        settings, call = self.settings(), self._loader_call()
        if call is None:
            return {"comment": "The samples were passed in memory.", **settings}
        return {"loader": None, **settings} | {"loader": call.loader.name, "loader_params": call.params}

    def inputs(self) -> tuple[Path, ...]:
        call = self._loader_call()
        if call is None:
            return ()
        return call.inputs if call.loader.built_in else (*call.inputs, call.loader.file)

    def load(self) -> Dataset:
        """The selected samples. They are read again only if a setting or a file has changed."""
        call = self._loader_call()
        state = (self.settings(), [(path.stat().st_mtime_ns, path.stat().st_size) for path in self.inputs()])
        if self._loaded is None or self._loaded[0] != state or call is None:
            self._loaded = None
            dataset = call.load() if call else self._in_memory
            assert dataset is not None
            if self.select:
                with located("data.select"):
                    dataset = dataset.take(selected(dataset.attributes, self.settings()["select"]))
            self._loaded = (state, dataset)
        return self._loaded[1]

    def release(self) -> None:
        """Let go of what was read from files."""
        self._loaded = None

    def parts(self, loop_over: str | None) -> list[Part]:
        """The data within each value of an attribute, checked and flattened."""
        dataset = self.load()
        if loop_over is None:
            with located("data"):
                return [_part("all", dataset)]
        with located("analysis.loop_over"):
            values = complete_column(dataset.attributes, loop_over)
        parts = []
        for value in ordered_values(values):
            with located(f"{loop_over} {value}"):
                parts.append(_part(str(value), dataset.take((values == value).to_numpy(bool))))
        return parts

    def _loader_call(self) -> LoaderCall | None:
        settings = self.settings()
        if self._in_memory is None:
            return plan_call(settings.get("loader"), settings.get("loader_params", []), self._job_folder)
        if "loader" in settings or "loader_params" in settings:
            raise InputError("data: give either samples or a loader, not both.")
        return None


def _part(name: str, dataset: Dataset) -> Part:
    matrix, layout = finite_matrix(dataset)
    return Part(name, dataset.attributes, layout, lambda: matrix)
