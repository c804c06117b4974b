"""DTAnalysis: plans splits and tasks, has them run, and hands the results to DTOutput."""

import copy
import json
import threading
import uuid
from collections.abc import Iterator
from functools import partial
from typing import Any

from dt_core.data.parts import Part
from dt_core.data.paths import Found
from dt_core.errors import InputError, listing, located, log
from dt_core.execution.fitting import Workload
from dt_core.execution.plan import Loop, Plan, Recipe
from dt_core.execution.planning import Subset, model_layout, permutation_notes, plan_loop
from dt_core.execution.runner import Progress, run_tasks
from dt_core.execution.store import Store
from dt_core.execution.subsets import cut_subsets
from dt_core.execution.tasks import PatternTask, tasks_of
from dt_core.job.reading import set_path
from dt_core.job.rules import resolve_analysis
from dt_core.job.schema import Settings
from dt_core.job.section import Section
from dt_core.job.variants import grid
from dt_core.machine import one_thread
from dt_core.preprocessing.steps import with_scaling
from dt_core.results.comparison import OUTLINE
from dt_core.results.result import Result
from dt_core.results.saved_model import SavedModel
from dt_core.splits.leaks import check_samples
from dt_data import DTData
from dt_model import DTModel
from dt_output import DTOutput

_MOST_FAULTS_SHOWN = 5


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

    def validate(self) -> Settings:
        """Check all that can be checked without reading the data. Returns the settings, as far as they are known."""
        for name, kind in (("data", DTData), ("model", DTModel), ("output", DTOutput | None)):
            if not isinstance(getattr(self, name), kind):
                raise InputError(f"{name} must be a DT{name.title()}, not {type(getattr(self, name)).__name__}.")
        settings = resolve_analysis(self.settings())
        self.data.resolved()
        self._atlases(settings)
        if self.output:
            self.output.resolved()
        self._recipes(settings, "dataset", 2 if "classify_over" in settings else 0)
        return settings

    def plan(self) -> Plan:
        """Read the data, draw every split, and refuse what cannot work. Nothing is trained."""
        settings = self.validate()
        parts = list(self._checked_parts(settings))
        subsets, classes = cut_subsets(parts, settings, self._atlases(settings))
        axes = parts[0].layout.axes
        per = "feature" if axes.features else "channel_type" if axes.channel_types else "dataset"
        n_classes = len(subsets[0].classes)
        recipes = self._recipes(settings, per, n_classes)
        loops = self._plan_loops(subsets, settings, recipes)
        shape = model_layout(loops[0], recipes[0]).network_shape
        if recipes[0].learner.needs_validation:
            recipes = self._recipes(settings, per, n_classes, shape)
        problems = {
            (recipe, layout.network_shape, len(loop.design.classes)): layout
            for recipe in recipes
            for loop in loops
            for layout in [model_layout(loop, recipe)]
        }
        layers = [recipe.learner.check(layout, count) for (recipe, _, count), layout in problems.items()]
        for note in permutation_notes(loops):
            log.info("%s: %s", self.name, note)

        settings.setdefault("scaling_per", per)
        if len({recipe.balance for recipe in recipes}) == 1:
            settings["balance"] = recipes[0].balance
        if not recipes[0].learner.needs_validation:
            del settings["backend_options"]
        one_width = len({len(subset.classes) for subset in subsets}) == 1
        model = self.model.resolved(n_classes, shape, fill_output=one_width)
        job = {"data": self.data.resolved(), "model": model, "analysis": settings}
        if self.output:
            job["output"] = self.output.resolved()
        return Plan(self.name, job, loops, recipes, classes, layers[0])

    def run(self, progress: Progress | None = None) -> Result:
        """`progress` is called with the number of tasks done and the number in all."""
        plan = self.plan()
        try:
            result = (
                self._run_and_write(plan, self.output, progress) if self.output else self._run(plan, None, progress)
            )
        finally:
            for recipe in plan.recipes:
                recipe.learner.release()
        for warning in result.warnings:
            log.warning("%s: %s", self.name, warning)
        return result

    def _checked_parts(self, settings: Settings) -> Iterator[Part]:
        """Whatever needs the samples is done as each part is read, while they are in memory."""
        imputes = any(step["step"] == "impute" for step in settings.get("steps", ()))
        for part in self.data.parts(settings.get("loop_over"), allow_nan=imputes):
            with located(_loop_name(part, settings)):
                check_samples(part, settings)
            if self.output:
                _ = part.digest
            yield part

    def _plan_loops(self, subsets: list[Subset], settings: Settings, recipes: list[Recipe]) -> list[Loop]:
        """Names every loop value that cannot be analysed, not only the first."""
        loops, faults = [], []
        for index, subset in enumerate(subsets):
            try:
                with located(_loop_name(subset.part, settings)), located(subset.contrast):
                    loops.append(plan_loop(index, subset, settings, recipes))
            except InputError as error:
                faults.append(str(error))
        if faults:
            more = len(faults) - _MOST_FAULTS_SHOWN
            raise InputError("\n".join(faults[:_MOST_FAULTS_SHOWN] + ([f"...and {more} more."] if more > 0 else [])))
        return loops

    def _recipes(
        self, settings: Settings, per: str, n_classes: int, shape: tuple[int, ...] | None = None
    ) -> list[Recipe]:
        recipes = []
        for choice in grid(settings.get("tune", {}), "analysis.tune"):
            with located(choice and f"analysis.tune, with {listing(f'{k} = {v}' for k, v in choice.items())}"):
                own, model = settings, self.model
                if choice:
                    sections = copy.deepcopy({"analysis": self.as_written(), "model": model.as_written()})
                    for path, value in choice.items():
                        set_path(sections, path, value)
                    own = resolve_analysis(DTAnalysis(self.data, model, **sections["analysis"]).settings())
                    model = model.changed_to(sections["model"])
                learner = model.learner(own["backend_options"], n_classes, shape)
                balance = own["balance"] if own["balance"] != "auto" else learner.auto_balance if n_classes else "none"
                if balance == "weights" and not learner.takes_weights:
                    raise InputError('analysis.balance: this classifier takes no weights. Use "undersample" or "none".')
                scaling = {
                    "method": own["scaling_method"],
                    "value": own.get("scaling"),
                    "per": own.get("scaling_per", per),
                }
                recipes.append(Recipe(learner, balance, with_scaling(own.get("steps", []), scaling), choice))
        return recipes

    def _atlases(self, settings: Settings) -> Found | None:
        """Also makes the step's path absolute."""
        for step in settings.get("steps", ()):
            if "atlas" in step:
                with located("analysis.steps"):
                    found = self.data.find(step["atlas"])
                step["atlas"] = found.whole
                return found
        return None

    def _run(self, plan: Plan, store: Store | None, progress: Progress | None) -> Result:
        tasks = [task for loop in plan.loops for task in tasks_of(plan, loop)]
        pattern_tasks = [PatternTask(loop.index) for loop in plan.loops]
        patterns: Any = partial(run_tasks, plan, pattern_tasks, None, None)  # left until they are asked for
        if self.output and "patterns" in self.output.files(plan):
            records = run_tasks(plan, sorted([*tasks, *pattern_tasks], key=lambda task: task.loop), store, progress)
            patterns = partial(list, [record for record in records if isinstance(record, PatternTask.record)])
        else:
            records = run_tasks(plan, tasks, store, progress)
        return Result(plan, records, self.data.inputs(), patterns)

    def _run_and_write(self, plan: Plan, output: DTOutput, progress: Progress | None) -> Result:
        with output.claim(plan, self._identity(plan)) as store:
            if all(path.exists() for path in output.paths(plan)):
                log.info("%s: already done; the results in %s are up to date.", self.name, output.folder)
            result = self._run(plan, store, progress)
            store.save(OUTLINE, result.outline)
            for loop, path in zip(plan.loops, output.model_files(plan), strict=False):
                if not path.exists():
                    self._refit(plan, loop).save(path)
            unchanged = self._origin and self._origin[1] == self._sections()
            output.write(result, plan, self._origin[0] if self._origin and unchanged else self._sections())
        return result

    def _refit(self, plan: Plan, loop: Loop) -> SavedModel:
        with one_thread():
            fit = Workload(plan, loop, threading.Event()).refit()
            for warning in fit.fitted.warnings:
                log.warning("%s: In the saved model: %s", self.name, warning)
            model, transforms = fit.fitted.standalone(fit.lesson.fold), fit.prepared.transforms
        return SavedModel(model, loop.design.classes, loop.part.layout, transforms, loop.confound_levels, plan.job)

    def _sections(self) -> Settings:
        sections = {"data": self.data, "model": self.model, "analysis": self, "output": self.output}
        return {name: section.as_written() for name, section in sections.items() if section}

    def _identity(self, plan: Plan) -> Settings:
        """Equal for runs that compute the same numbers."""
        analysis = json.loads(json.dumps(plan.settings, default=repr))
        analysis.get("backend_options", {}).pop("verbose", None)
        model = json.dumps(plan.job["model"], sort_keys=True, default=repr)
        if self.model.custom is not None:
            model = uuid.uuid4().hex  # nothing can tell whether an object from a script still does what it did
        return {"data": [loop.digest for loop in plan.loops], "model": model, "analysis": analysis}


def _loop_name(part: Part, settings: Settings) -> str:
    return f"{settings['loop_over']} {part.name}" if "loop_over" in settings else ""
