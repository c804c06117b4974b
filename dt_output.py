"""DTOutput: results to files, with no earlier result ever lost."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.errors import DelineateError, InputError, import_extra, listing, log
from dt_core.execution.plan import Plan
from dt_core.execution.shards import Shard
from dt_core.execution.store import STORE_FOLDER, Manifest, Store
from dt_core.files import write_json
from dt_core.job.schema import Settings, section_schema
from dt_core.job.section import Section
from dt_core.names import portable
from dt_core.results.comparison import OUTLINE
from dt_core.results.confirmations import record_confirmation
from dt_core.results.map_result import MapResult
from dt_core.results.places import write_volumes
from dt_core.results.result import Result
from dt_core.results.tsv import tsv_bytes, write_tsv

_OF_SINGLE_FITS = ("acc_summary", "predictions", "scores", "labels", "confusion", "history", "tuning", "timestamps")
_WHOLE_RUN = "run"
_ONLY_ON_REQUEST = ("trained_model",)
_READ_BY_MATLAB = ("scores", "labels")  # dlmread takes NaN, but not NA


class StemInUseError(InputError):
    """Not a failure of the run that has the stem."""


class DTOutput(Section):
    """The keys of a job's `output` section."""

    section = "output"

    def __init__(self, **settings: Any) -> None:
        super().__init__(settings)

    @property
    def folder(self) -> Path:
        return Path(self.output_location).expanduser()

    @property
    def stem(self) -> str:
        return self.output_filename_stem or "job"

    @property
    def store(self) -> Store:
        return Store(self.folder, self.stem)

    def resolved(self) -> Settings:
        return {**self.settings(), "output_filename_stem": self.stem}

    def file_types(self) -> list[str]:
        asked = self.settings()["output_file_types"]
        known = section_schema("output")["properties"]["output_file_types"]["items"]["enum"][1:]
        return [
            kind for kind in known if kind in (*asked, "summary") or ("all" in asked and kind not in _ONLY_ON_REQUEST)
        ]

    def files(self, plan: Plan) -> dict[str, Path]:
        """The tables and job files of this plan's result, by type."""
        applies = {
            **dict.fromkeys(("scores", "labels", "confusion"), bool(plan.classes)),
            "history": bool(plan.layers),
            "null": "permutations" in plan.settings,
            "group": len({view.name for loop in plan.loops for view in loop.views}) > 1,
            "tuning": len(plan.recipes) > 1,
            "patterns": plan.has_patterns,
            "trained_model": False,
        }
        kind_of_map = plan.settings.get("map", {}).get("type")
        applies["map"] = kind_of_map not in (None, "searchlight")
        applies["clusters"] = bool(applies["group"] and plan.settings.get("group_test"))
        if kind_of_map:
            applies |= dict.fromkeys(_OF_SINGLE_FITS, False)
        types = [kind for kind in self.file_types() if applies.get(kind, True)]
        if "job_config" in types:
            types.append("job_resolved")
        return {
            kind: self.folder / f"{self.stem}_{kind}.{'json' if kind.startswith('job_') else 'tsv'}" for kind in types
        }

    def model_files(self, plan: Plan) -> list[Path]:
        """One per loop value, if asked for."""
        wanted = "trained_model" in self.file_types()
        if wanted and "map" in plan.settings:
            raise InputError('output: a map has a model at every place, so there is no "trained_model" to save.')
        return self._file_per_loop(plan, f"trained_model.{'keras' if plan.layers else 'skops'}") if wanted else []

    def paths(self, plan: Plan) -> list[Path]:
        return [
            *self.files(plan).values(),
            *self._pattern_volumes(plan),
            *self._map_volumes(plan).values(),
            *self.model_files(plan),
        ]

    def _pattern_volumes(self, plan: Plan) -> list[Path]:
        wanted = "patterns" in self.files(plan) and plan.loops[0].part.layout.axes.grid
        return self._file_per_loop(plan, "patterns.nii.gz") if wanted and find_spec("nibabel") else []

    def _map_volumes(self, plan: Plan) -> dict[tuple[tuple[str, ...], str], Path]:
        """A searchlight's images, by the columns that name their map and by which of its fields they hold."""
        if plan.settings.get("map", {}).get("type") != "searchlight":
            return {}
        import_extra("nibabel", "fmri")
        types, images = self.file_types(), {}
        views = [(loop, view) for loop in plan.loops for view in loop.views]
        own = [tuple(loop.columns(view.name, view.direction).values()) for loop, view in views]
        groups = Counter(tuple(loop.columns(view.group, view.direction).values()) for loop, view in views)
        for columns in own if "map" in types else ():
            images[columns, "values"] = "map"
            if "permutations" in plan.settings:
                images[columns, "p"] = "map_p"
        for columns, size in groups.items() if {"map", "group"} & set(types) and plan.settings["group_test"] else ():
            if size > 1:
                images |= {(columns, "values"): "map", (columns, "p"): "p"}
        one_loop = not {"loop_over", "score_by"} & plan.settings.keys()
        return dict(
            zip(
                images,
                self._distinct([[*key[0][one_loop:], f"{end}.nii.gz"] for key, end in images.items()]),
                strict=True,
            )
        )

    def _distinct(self, endings: list[list[str]]) -> list[Path]:
        names = ["_".join([self.stem, *map(portable, filter(None, parts))]) for parts in endings]
        if len({name.casefold() for name in names}) < len(names):
            raise InputError(f"output: some loop values or contrasts give the same file name ({listing(names, 5)}).")
        return [self.folder / name for name in names]

    def _file_per_loop(self, plan: Plan, ending: str) -> list[Path]:
        looped = "loop_over" in plan.settings
        return self._distinct([[loop.part.name if looped else "", loop.contrast, ending] for loop in plan.loops])

    @contextmanager
    def claim(self, plan: Plan, identity: Settings, tasks: list[str], shard: Shard | None = None) -> Iterator[Store]:
        """Hold the stem for this run, or for this shard of it. Files of any other work under it are moved aside."""
        store, own_run = self.store, f"shard {shard.number} of {shard.count}" if shard else _WHOLE_RUN
        for kind in set(self.output_file_types) - {
            "all",
            "trained_model",
            *self.files(plan),
            *["map"] * ("map" in plan.settings),
        }:
            log.warning('%s: this job has no "%s" to write; docs/outputs.md says which do.', self.stem, kind)
        extent = {"nits": plan.settings["nits"], "permutations": plan.settings.get("permutations", {}).get("n", 0)}
        extent["group_test"] = plan.settings.get("group_test")
        wanted = Manifest(identity, extent, [path.name for path in self.paths(plan)], tasks)
        with ExitStack() as held:
            try:
                with store.lock():
                    earlier = store.manifest()
                    same = earlier is not None and (earlier.identity, earlier.extent) == (identity, extent)
                    for other in store.runs_under_way():
                        is_fellow = shard and other != own_run and other.endswith(f" of {shard.count}")
                        if not (same and is_fellow):
                            raise StemInUseError(
                                f'output: another run is writing "{self.stem}" in {self.folder}. '
                                "Wait for it, or use another stem."
                            )
                    held.enter_context(store.lock(own_run))
                    if (manifest := self._make_room(earlier, wanted)) != earlier:
                        store.write_manifest(manifest)
                    store.set_failure(None)
            except OSError as error:
                raise InputError(
                    f"output.output_location: cannot write in {self.folder} ({error.strerror})."
                ) from error
            yield store

    def record_failure(self, error: Exception) -> None:
        """For `status`."""
        if not isinstance(error, StemInUseError):
            with suppress(InputError):  # a stem that is no file name
                self.resolved()
                self.store.set_failure(str(error) if isinstance(error, DelineateError) else repr(error))

    def write(self, result: Result, plan: Plan, job_as_written: Settings) -> None:
        """Write the files that are not there yet. Those that are came from the same work."""
        files = self.files(plan)
        for loop, path in zip(plan.loops, self._pattern_volumes(plan), strict=False):
            if not path.exists():
                layout = loop.part.layout
                voxels = layout.columns(np.asarray(layout.axes.voxels).T).T
                write_volumes(path, result.pattern_records()[loop.index].patterns, voxels, layout.axes)
        for (columns, field), path in self._map_volumes(plan).items():
            if not path.exists() and isinstance(result, MapResult):
                (own,) = (each for each in result.maps if tuple(each.columns.values()) == columns)
                write_volumes(path, getattr(own, field)[:, None], np.asarray(own.positions), own.loop.part.layout.axes)
        if plan.settings.get("confirm") and not files["summary"].exists():
            record_confirmation(self.folder, result)
        # The summary comes last, so that its presence means that the rest is complete.
        for kind, path in reversed(files.items()):
            if path.exists():
                continue
            if path.suffix == ".json":
                write_json(path, job_as_written if kind == "job_config" else plan.job)
            else:
                write_tsv(path, getattr(result, kind), "NaN" if kind in _READ_BY_MATLAB else "NA")
        result.files = self.paths(plan)

    def write_comparison(self, table: pd.DataFrame, beside: "DTOutput") -> None:
        """`beside` is the output of one of the models, whose lock keeps two shards from writing at once."""
        path = self.folder / f"{self.stem}_comparison.tsv"
        with beside.store.lock():
            if path.exists() and path.read_bytes() != tsv_bytes(table):
                self._supersede([Path(path.name)], "the comparison changed")
            write_tsv(path, table)

    def _make_room(self, earlier: Manifest | None, wanted: Manifest) -> Manifest:
        """Returns the manifest, with all the files that this work owns."""
        own_store, names = (
            Path(STORE_FOLDER, self.stem),
            list(dict.fromkeys([*(earlier.files if earlier else ()), *wanted.files])),
        )
        if earlier is None:
            self._supersede(
                [*map(Path, names), own_store], "there were files of these names, from no job that it knows"
            )
        elif changes := list(_changes(earlier.identity, wanted.identity)):
            self._supersede([*map(Path, names), own_store], f"the {listing(changes, 5)} changed")
        elif changes := list(_changes(earlier.extent, wanted.extent)):
            reason = f"only {' and '.join(changes)} changed; finished tasks are reused"
            self._supersede([*map(Path, names), own_store / f"{OUTLINE}.npz"], reason)
        else:
            self._supersede([Path(name) for name in names if name not in earlier.files], "other files had these names")
            return replace(wanted, files=names)
        return wanted

    def _supersede(self, paths: list[Path], reason: str) -> None:
        paths = [path for path in paths if (self.folder / path).exists()]
        if not paths:
            return
        name = f"{self.stem}_{time.strftime('%Y-%m-%d_%H-%M-%S')}"
        candidates = (self.folder / "superseded" / (f"{name}_{n}" if n > 1 else name) for n in count(1))
        destination = next(folder for folder in candidates if not folder.exists())
        for path in paths:
            (destination / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).rename(destination / path)
        log.info("%s: %s. The earlier files are now in %s.", self.stem, reason, destination)


def _changes(old: Settings, new: Settings) -> Iterator[str]:
    for key in dict.fromkeys([*new, *old]):
        before, now = old.get(key, ...), new.get(key, ...)
        if before != now and key == "analysis" and isinstance(before, dict):
            yield from (f"analysis's {inner}" for inner in _changes(before, new[key]))
        elif before != now:
            yield key
