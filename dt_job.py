"""DTJob: turns job files into DTData, DTModel, DTAnalysis and DTOutput, and runs them."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dt_analysis import DTAnalysis
from dt_core.errors import InputError, located, log
from dt_core.job.loading import Entry, JobSource, read_jobs
from dt_core.results.result import Result
from dt_data import DTData
from dt_model import DTModel
from dt_output import DTOutput


class DTJob:
    """A job file, a folder of them, a job as a dict, or a list of any of these.

    `output` replaces every job's output folder. `changes` sets keys by path: `{"analysis.nits": 10}`.
    `analyses` has one DTAnalysis per job, or per model under `models`; change them freely before `run`.
    """

    def __init__(
        self, source: JobSource, *, output: str | Path | None = None, changes: Mapping[str, Any] | None = None
    ) -> None:
        self.analyses: list[DTAnalysis] = []
        self._places: dict[DTAnalysis, str] = {}
        moved = {} if output is None else {"output.output_location": str(output)}
        for entry in read_jobs(source, {**(changes or {}), **moved}):
            if entry.assumed_independent:
                log.warning(
                    "%s is written for the original DeLINEATE, so its samples are split at random, as they were there. "
                    'If they come in runs or from several subjects, add "group_by".',
                    entry.place or "This job",
                )
            for place, analysis in _analyses_of(entry):
                self.analyses.append(analysis)
                self._places[analysis] = place

    def place(self, analysis: DTAnalysis) -> str:
        """Where an analysis was written, for messages."""
        return self._places.get(analysis, "")

    def validate(self) -> None:
        """Check every analysis as far as possible without reading data, and report all faults at once."""
        faults = []
        for analysis in self.analyses:
            try:
                with located(self.place(analysis)):
                    analysis.validate()
            except InputError as error:
                faults.append(str(error))
        faults += self._shared_stems()
        if faults:
            raise InputError("\n".join(faults))

    def __iter__(self) -> Iterator[DTAnalysis]:
        """The analyses in turn. Data is let go once the next analysis does not need it."""
        for analysis, following in zip(self.analyses, [*self.analyses[1:], None], strict=False):
            yield analysis
            if following is None or following.data is not analysis.data:
                analysis.data.release()

    def run(self) -> list[Result]:
        """One result per analysis. The first failure is raised; finished work is kept."""
        self.validate()
        results = []
        for analysis in self:
            with located(self.place(analysis)):
                results.append(analysis.run())
        return results

    def _shared_stems(self) -> Sequence[str]:
        owners: dict[tuple[Path, str], DTAnalysis] = {}
        faults = {}
        for analysis in self.analyses:
            if output := analysis.output:
                for kind in output.file_types():
                    # Some file systems ignore letter case.
                    first = owners.setdefault((output.folder.resolve(), f"{output.stem}_{kind}".casefold()), analysis)
                    if first is not analysis:
                        faults[analysis] = (
                            f'{self.place(analysis)}: would write "{output.stem}" files in {output.folder}, as does '
                            f"{self.place(first) or 'another job'}. Give each its own output_filename_stem."
                        )
        return list(faults.values())


def _analyses_of(entry: Entry) -> Iterator[tuple[str, DTAnalysis]]:
    job = copy.deepcopy(entry.job)
    data = DTData(job_folder=entry.folder, **job["data"])
    output = job.get("output", {})
    stem = output.get("output_filename_stem", entry.default_stem)
    for name, model in job.get("models", {None: job.get("model")}).items():
        own_output = {**copy.deepcopy(output), "output_filename_stem": stem if name is None else f"{stem}_{name}"}
        analysis = DTAnalysis(data, DTModel(**model), DTOutput(**own_output), **copy.deepcopy(job["analysis"]))
        analysis.came_from(entry.written)
        yield ", ".join(filter(None, [entry.place, name and f'model "{name}"'])), analysis
