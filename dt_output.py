"""DTOutput: results to files, with no earlier result ever lost."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from dt_core.errors import DelineateError, InputError, listing, log
from dt_core.execution.shards import Shard
from dt_core.execution.store import STORE_FOLDER, Manifest, Store
from dt_core.files import write_json
from dt_core.job.rules import AFTER_TRAINING
from dt_core.job.schema import Settings, section_schema
from dt_core.job.section import Section
from dt_core.names import portable
from dt_core.planning.plan import Plan
from dt_core.results.attachments import Attachment, attachments
from dt_core.results.comparison import OUTLINE
from dt_core.results.confirmations import record_confirmation
from dt_core.results.reporting import keep_for_rebuilding, report_files, stored_findings, write_files, write_overview
from dt_core.results.result import Result
from dt_core.results.tsv import tsv_bytes, write_tsv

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
        asked, is_searchlight = self.file_types(), plan.settings.get("map", {}).get("type") == "searchlight"
        types = [kind for kind in asked if kind in plan.tables and not (kind == "map" and is_searchlight)]
        types += [kind for kind in ("saliency", "saliency_checks") if kind in plan.tables]
        types += ["job_config", "job_resolved"] * ("job_config" in asked)
        return {
            kind: self.folder / f"{self.stem}_{kind}.{'json' if kind.startswith('job_') else 'tsv'}" for kind in types
        }

    def paths(self, plan: Plan) -> list[Path]:
        report = ["figures", "report.html"] * ("report" in self.file_types())
        return [
            *self.files(plan).values(),
            *self._attachments(plan),
            *(self.folder / f"{self.stem}_{end}" for end in report),
        ]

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
        unwritten = set(self.output_file_types) - {"all", "report", "job_config", *_ONLY_ON_REQUEST, *plan.tables}
        for kind in sorted({"saliency", "activations"} & set(self.output_file_types) - plan.settings.keys()):
            log.info('%s: only networks have "%s". Linear models have "patterns".', self.stem, kind)
        for kind in sorted(unwritten):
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
        # The summary comes last, so that its presence means that the other tables are complete.
        for kind, path in reversed(files.items()):
            if path.exists():
                continue
            if path.suffix == ".json":
                write_json(path, job_as_written if kind == "job_config" else plan.job)
            else:
                write_tsv(path, getattr(result, kind), "NaN" if kind in _READ_BY_MATLAB else "NA")
        result.files = self.paths(plan)
        # After the tables, so that a figure that cannot be drawn costs none of them.
        if "report" in self.file_types() and not all(path.exists() for path in result.files[-2:]):
            keep_for_rebuilding(result.findings, self.store, files)
            result.files[-2].mkdir(exist_ok=True)
            write_files(self.folder, report_files(result.findings))

    @classmethod
    def rebuild_reports(cls, folder: Path) -> tuple[int, Path]:
        """Of every result in a folder that has its job. Returns their number, and the overview's path."""
        rebuilt = [findings for findings in stored_findings(folder) if findings.job]
        for findings in rebuilt:
            files, output = report_files(findings), cls(output_location=folder, output_filename_stem=findings.name)
            changed = [
                name
                for name, content in files.items()
                if (folder / name).exists() and (folder / name).read_bytes() != content
            ]
            output._supersede(changed, "the report changed")
            write_files(folder, files)
            if manifest := output.store.manifest():  # so that a later change of the job takes them along
                names = dict.fromkeys([*manifest.files, *(name.parts[0] for name in files)])
                output.store.write_manifest(replace(manifest, files=list(names)))
        return len(rebuilt), write_overview(folder)

    def write_table(self, kind: str, table: pd.DataFrame, beside: DTOutput | None = None) -> Path:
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
        own_store = Path(STORE_FOLDER, self.stem)
        names = list(dict.fromkeys([*(earlier.files if earlier else ()), *wanted.files]))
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
