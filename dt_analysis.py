"""DTAnalysis: plans splits and tasks, has them run, and hands the results to DTOutput."""

import json
import threading
import uuid
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.dataset import complete_column
from dt_core.data.parts import Part
from dt_core.data.selection import ordered_values
from dt_core.errors import InputError, located, log
from dt_core.execution.plan import Loop, Plan
from dt_core.execution.runner import Progress, run_tasks
from dt_core.execution.tasks import Workload
from dt_core.job.rules import RANDOM_SPLIT_SCHEMES, resolve_analysis
from dt_core.job.schema import Settings
from dt_core.job.section import Section
from dt_core.learner import Learner
from dt_core.machine import one_thread
from dt_core.names import as_list
from dt_core.preprocessing.scaling import feature_pools
from dt_core.results.result import Result
from dt_core.results.saved_model import SavedModel
from dt_core.results.summary import GROUP
from dt_core.seeds import generator
from dt_core.splits.design import find_classes, make_design
from dt_core.splits.feasibility import check_design, check_split
from dt_core.splits.leaks import check_independence, check_samples
from dt_core.splits.schemes import Scheme, draw_splits
from dt_data import DTData
from dt_model import DTModel
from dt_output import DTOutput


class DTAnalysis(Section):
    """One model on one data set, under the keys of a job's `analysis` section.

    With no `output`, nothing is written. `group_by=None` is the job's `null`: samples are independent.
    """

    section = "analysis"
    companions = ("data", "model", "output")

    def __init__(self, data: DTData, model: DTModel, output: DTOutput | None = None, **settings: Any) -> None:
        super().__init__(settings)
        self.data, self.model, self.output = data, model, output
        self._origin: tuple[Settings, Settings] | None = None

    @property
    def name(self) -> str:
        return self.output.stem if self.output else "analysis"

    def came_from(self, job: Settings) -> None:
        """Remember the job as its author wrote it, for as long as nothing is changed."""
        self._origin = (job, self._sections())

    def validate(self) -> tuple[Settings, Learner]:
        """Check all that can be checked without reading the data."""
        for name, kind in (("data", DTData), ("model", DTModel), ("output", DTOutput | None)):
            if not isinstance(getattr(self, name), kind):
                raise InputError(f"{name} must be a DT{name.title()}, not {type(getattr(self, name)).__name__}.")
        settings = resolve_analysis(self.settings())
        self.data.resolved()
        if self.output:
            self.output.resolved()
        learner = self.model.learner(settings["backend_options"])
        if not learner.needs_validation:
            del settings["backend_options"]
        if settings["balance"] == "auto":
            settings["balance"] = learner.auto_balance
        elif settings["balance"] == "weights" and not learner.takes_weights:
            raise InputError('analysis.balance: this classifier takes no weights. Use "undersample" or "none".')
        return settings, learner

    def plan(self) -> Plan:
        """Read the data, draw every split, and refuse what cannot work. Nothing is trained."""
        settings, learner = self.validate()
        parts = []
        for part in self.data.parts(settings.get("loop_over")):
            # Whatever needs the samples is done now, while they are in memory.
            with located(_loop_name(part, settings)):
                check_samples(part, settings)
            if self.output:
                _ = part.digest
            parts.append(part)
        axes = parts[0].layout.axes
        settings.setdefault(
            "scaling_per", "feature" if axes.features else "channel_type" if axes.channel_types else "dataset"
        )
        with located("analysis.classify_over"):
            classes = find_classes(pd.concat([complete_column(p.attributes, settings["classify_over"]) for p in parts]))
        scheme = _scheme(settings, learner)
        loops, faults = [], []
        for index, part in enumerate(parts):
            try:
                with located(_loop_name(part, settings)):
                    loops.append(_plan_loop(index, part, classes, scheme, settings))
            except InputError as error:
                faults.append(str(error))
        if faults:
            raise InputError("\n".join(faults[:5] + [f"...and {len(faults) - 5} more."] * (len(faults) > 5)))
        model = self.model.resolved(len(classes), parts[0].layout.network_shape)
        if learner.needs_validation:
            learner = self.model.learner(settings["backend_options"], model)
        layouts = {part.layout.network_shape: part.layout for part in reversed(parts)}
        layers = [learner.check(layout, len(classes)) for layout in layouts.values()][-1]
        job = {"data": self.data.resolved(), "model": model, "analysis": settings}
        if self.output:
            job["output"] = self.output.resolved()
        return Plan(self.name, job, loops, learner, scheme, layers)

    def run(self, progress: Progress | None = None) -> Result:
        """`progress` is called with the number of tasks done and the number in all."""
        plan = self.plan()
        try:
            if self.output is None:
                result = Result(plan, run_tasks(plan, None, progress), self.data.inputs())
            else:
                result = self._run_and_write(plan, self.output, progress)
        finally:
            plan.learner.release()
        for warning in result.warnings:
            log.warning("%s: %s", self.name, warning)
        return result

    def _run_and_write(self, plan: Plan, output: DTOutput, progress: Progress | None) -> Result:
        with output.claim(plan, self._identity(plan)) as store:
            if all(path.exists() for path in (*output.files(plan).values(), *output.model_files(plan))):
                log.info("%s: already done; the results in %s are up to date.", self.name, output.folder)
            result = Result(plan, run_tasks(plan, store, progress), self.data.inputs())
            for loop, path in zip(plan.loops, output.model_files(plan), strict=False):
                if not path.exists():
                    self._refit(plan, loop).save(path)
            unchanged = self._origin and self._origin[1] == self._sections()
            output.write(result, plan, self._origin[0] if self._origin and unchanged else self._sections())
        return result

    def _refit(self, plan: Plan, loop: Loop) -> SavedModel:
        with one_thread():
            fitted, fold = Workload(plan, loop, threading.Event()).refit()
            for warning in fitted.warnings:
                log.warning("%s: In the saved model: %s", self.name, warning)
            return SavedModel(fitted.standalone(fold), plan.classes, fold.layout, fold.scaling, plan.job)

    def _sections(self) -> Settings:
        sections = {"data": self.data, "model": self.model, "analysis": self, "output": self.output}
        return {name: section.as_written() for name, section in sections.items() if section}

    def _identity(self, plan: Plan) -> Settings:
        """Equal for runs that compute the same numbers."""
        analysis = json.loads(json.dumps(plan.settings))
        analysis.get("backend_options", {}).pop("verbose", None)
        # Nothing can tell whether an object from a script still does what it did.
        model = (
            uuid.uuid4().hex
            if self.model.custom is not None
            else json.dumps(plan.job["model"], sort_keys=True, default=repr)
        )
        return {"data": [loop.part.digest for loop in plan.loops], "model": model, "analysis": analysis}


def _scheme(settings: Settings, learner: Learner) -> Scheme:
    if settings["xval_type"] in RANDOM_SPLIT_SCHEMES:
        _, validation, test = settings["train_val_test"]
        return Scheme("random", test_share=test / 100, validation_share=validation / 100)
    share = settings["validation"] if settings["validation"] < 1 else settings["validation"] / 100
    return Scheme(settings["xval_type"], settings.get("folds", 0), validation_share=share * learner.needs_validation)


def _plan_loop(index: int, part: Part, classes: tuple[Any, ...], scheme: Scheme, settings: Settings) -> Loop:
    with located("analysis.group_by"):
        design = make_design(part.attributes, settings["classify_over"], classes, as_list(settings.get("group_by")))
        check_independence(part, design, settings)
    check_design(scheme, design)
    splits = [
        draw_splits(scheme, design, generator(settings["seed"], part.name, "splits", iteration))
        for iteration in range(settings["nits"])
    ]
    for folds in splits:
        for split in folds:
            check_split(split, design)
    with located("analysis.scaling_per"):
        pools = feature_pools(settings["scaling_per"], part.layout)
    return Loop(index, part, design, splits, pools, _scored_together(part, settings))


def _loop_name(part: Part, settings: Settings) -> str:
    return f"{settings['loop_over']} {part.name}" if "loop_over" in settings else ""


def _scored_together(part: Part, settings: Settings) -> dict[str, np.ndarray]:
    scored = {part.name: np.ones(len(part.attributes), bool)}
    if "score_by" in settings:
        with located("analysis.score_by"):
            values = complete_column(part.attributes, settings["score_by"])
        prefix = f"{part.name}/" if "loop_over" in settings else ""
        scored = {f"{prefix}{value}": (values == value).to_numpy(bool) for value in ordered_values(values)}
    if GROUP in (part.name, *scored):
        raise InputError(f'the value "{GROUP}" would be confused with the summary\'s rows of that name. Rename it.')
    return scored
