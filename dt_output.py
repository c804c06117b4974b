"""DTOutput: results to files, with no earlier result ever lost."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from dt_core.cdr.formula import parse
from dt_core.errors import DelineateError, InputError, listing, log
from dt_core.execution.plan import Plan
from dt_core.execution.shards import Shard
from dt_core.execution.store import STORE_FOLDER, Manifest, Store
from dt_core.files import write_json
from dt_core.job.rules import AFTER_TRAINING
from dt_core.job.schema import Settings, section_schema
from dt_core.job.section import Section
from dt_core.names import portable
from dt_core.results.attachments import Attachment, attachments
from dt_core.results.comparison import OUTLINE
from dt_core.results.confirmations import record_confirmation
from dt_core.results.result import Result
from dt_core.results.summary import has_independent_loops
from dt_core.results.tsv import tsv_bytes, write_tsv

_OF_SINGLE_FITS = ("acc_summary", "predictions", "scores", "labels", "confusion", "history", "tuning", "timestamps")
_WHOLE_RUN = "run"
_ONLY_ON_REQUEST = ("trained_model", "fold_models", "saliency", "activations", "convolved")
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
            **dict.fromkeys(_ONLY_ON_REQUEST, False),
            **dict.fromkeys(("irf", "coefficients", "convolved"), plan.is_cdr),
            "irf_surface": plan.is_cdr and parse(plan.job["model"]["formula"]).network() is not None,
            "ablation": bool(plan.settings.get("ablate")),
        }
        kind_of_map = plan.settings.get("map", {}).get("type")
        applies["map"] = kind_of_map not in (None, "searchlight")
        applies["clusters"] = bool(applies["group"] and plan.settings.get("group_test")) and has_independent_loops(plan)
        if kind_of_map:
            applies |= dict.fromkeys(_OF_SINGLE_FITS, False)
        types = [kind for kind in self.file_types() if applies.get(kind, True)]
        types += ["job_resolved"] * ("job_config" in types) + ["saliency", "saliency_checks"] * (
            "saliency" in plan.settings
        )
        return {
            kind: self.folder / f"{self.stem}_{kind}.{'json' if kind.startswith('job_') else 'tsv'}" for kind in types
        }

    def paths(self, plan: Plan) -> list[Path]:
        return [*self.files(plan).values(), *self._attachments(plan)]

    def _attachments(self, plan: Plan) -> dict[Path, Attachment]:
        types = [kind for kind in self.file_types() if kind not in ("patterns", "saliency")] + list(self.files(plan))
        found = list(attachments(plan, types))
        names = ["_".join([self.stem, *map(portable, filter(None, each.name))]) for each in found]
        if len({name.casefold() for name in names}) < len(names):
            raise InputError(f"output: some loop values or contrasts give the same file name ({listing(names, 5)}).")
        return {self.folder / name: each for name, each in zip(names, found, strict=True)}

    @contextmanager
    def claim(self, plan: Plan, identity: Settings, tasks: list[str], shard: Shard | None = None) -> Iterator[Store]:
        """Hold the stem for this run, or for this shard of it. Files of any other work under it are moved aside."""
        store, own_run = self.store, f"shard {shard.number} of {shard.count}" if shard else _WHOLE_RUN
        unwritten = set(self.output_file_types) - {"all", *_ONLY_ON_REQUEST, *self.files(plan)}
        for kind in sorted({"saliency", "activations"} & set(self.output_file_types) - plan.settings.keys()):
            log.info('%s: only networks have "%s". Linear models have "patterns".', self.stem, kind)
        for kind in sorted(unwritten - ({"map"} if "map" in plan.settings else set())):
            log.warning('%s: this job has no "%s" to write; docs/outputs.md says which do.', self.stem, kind)
        extent = {"nits": plan.settings["nits"], "permutations": plan.settings.get("permutations", {}).get("n", 0)}
        extent |= {key: plan.settings.get(key) for key in AFTER_TRAINING}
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
                    self._refuse_others_files(wanted.files)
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
        for path, attachment in self._attachments(plan).items():
            if not path.exists():
                attachment.write(result, path)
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

    def write_table(self, kind: str, table: pd.DataFrame, beside: "DTOutput | None" = None) -> Path:
        """One that belongs to no analysis. The lock of `beside`, a model's output, keeps two shards apart."""
        path = self.folder / f"{self.stem}_{kind}.tsv"
        with beside.store.lock() if beside else nullcontext():
            if path.exists() and path.read_bytes() != tsv_bytes(table):
                self._supersede([Path(path.name)], f"the {kind} changed")
            self.folder.mkdir(parents=True, exist_ok=True)
            write_tsv(path, table)
        return path

    def _refuse_others_files(self, names: list[str]) -> None:
        """Subject 2's map under the stem `a` has the name of the only map under the stem `a_2`."""
        starts = {name[:place] for name in names for place, letter in enumerate(name) if letter == "_"}
        for stem in sorted(starts - {self.stem}):
            manifest = Store(self.folder, stem).manifest()
            if manifest and (shared := sorted(set(manifest.files) & set(names))):
                raise InputError(
                    f'output: {shared[0]} belongs to "{stem}". Give this job another output_filename_stem.'
                )

    def _make_room(self, earlier: Manifest | None, wanted: Manifest) -> Manifest:
        """Returns the manifest, with all the files that this work owns."""
        own_store, names = (
            Path(STORE_FOLDER, self.stem),
            list(dict.fromkeys([*(earlier.files if earlier else ()), *wanted.files])),
        )
        if earlier is None:
            damaged = (self.folder / own_store / "manifest.json").exists()
            reason = (
                "its manifest.json is damaged"
                if damaged
                else "there were files of these names, from no job that it knows"
            )
            self._supersede([*map(Path, names), own_store], reason)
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
