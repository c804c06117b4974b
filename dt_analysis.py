"""DTAnalysis: plans splits and tasks, has them run, and hands the results to DTOutput."""

import copy
import json
import threading
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from dt_core.data.parts import Part
from dt_core.data.paths import Found
from dt_core.errors import InputError, listing, located, log
from dt_core.execution.fitting import Workload
from dt_core.execution.map_tasks import TimePatternTask, map_tasks_of
from dt_core.execution.plan import Loop, Plan, Recipe
from dt_core.execution.planning import Subset, check_group_map, model_layout, permutation_notes, plan_loop
from dt_core.execution.scheduler import Progress, Run, Work, records_of, run_to_end
from dt_core.execution.shards import Shard
from dt_core.execution.subsets import cut_subsets
from dt_core.execution.tasks import PatternRecord, PatternTask, Task, tasks_of
from dt_core.job.reading import set_path
from dt_core.job.rules import resolve_analysis
from dt_core.job.schema import Settings
from dt_core.job.section import Section
from dt_core.job.variants import grid
from dt_core.machine import one_thread
from dt_core.preprocessing.steps import with_scaling
from dt_core.results.comparison import OUTLINE
from dt_core.results.map_result import MapResult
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
        self._origin = (job, self._sections(Section.settings))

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
        mixes_types = axes.channel_types and settings.get("map", {}).get("type") not in ("channels", "regions")
        per = "feature" if axes.features else "channel_type" if mixes_types else "dataset"
        n_classes = len(subsets[0].classes)
        recipes = self._recipes(settings, per, n_classes)
        loops = self._plan_loops(subsets, settings, recipes)
        check_group_map(loops, settings)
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

    def run(
        self, progress: Progress | None = None, *, workers: int | None = None, cluster: str | None = None
    ) -> Result:
        """`progress` is called with the tasks done and the tasks in all. The rest are as on the command line."""
        return run_to_end(self.running(), workers, cluster, progress)

    def running(self, shard: Shard | None = None) -> Run:
        """The run, for a Scheduler to drive. It returns the result, or None if other shards have yet to finish."""
        try:
            plan = self.plan()
            try:
                if self.output:
                    result = yield from self._run_and_write(plan, self.output, shard)
                else:
                    result = self._result(plan, (yield Work(plan, self._tasks(plan))))
            finally:
                for recipe in plan.recipes:
                    recipe.learner.release()
        except Exception as error:
            if isinstance(self.output, DTOutput):
                self.output.record_failure(error)
            raise
        for warning in result.warnings if result else ():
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
        """The files of a step's or a map's regions. Also makes their path absolute."""
        for holder in (*settings.get("steps", ()), settings.get("map", {})):
            for key in holder.keys() & {"atlas", "masks"}:
                with located(f"analysis, {key}"):
                    found = self.data.find(holder[key])
                holder[key] = found.whole
                return found
        return None

    def _tasks(self, plan: Plan) -> list[Task]:
        cut: Any = map_tasks_of if "map" in plan.settings else tasks_of
        wants_patterns = self.output and "patterns" in self.output.files(plan)
        return [
            task
            for loop in plan.loops
            for task in (*cut(plan, loop), *([_pattern_task(plan, loop)] if wants_patterns else ()))
        ]

    def _result(self, plan: Plan, records: list[Any]) -> Result:
        """Patterns that no file needed are left until they are asked for."""
        patterns = [record for record in records if isinstance(record, PatternRecord)]
        later = partial(records_of, Work(plan, [_pattern_task(plan, loop) for loop in plan.loops]))
        kind = MapResult if "map" in plan.settings else Result
        return kind(plan, records, self.data.inputs(), patterns.copy if patterns else later)

    def _run_and_write(self, plan: Plan, output: DTOutput, shard: Shard | None) -> Run:
        tasks = self._tasks(plan)
        with output.claim(plan, self._identity(plan), [task.name for task in tasks], shard) as store:
            if all(path.exists() for path in output.paths(plan)):
                log.info("%s: already done; the results in %s are up to date.", self.name, output.folder)
            if shard:
                yield Work(plan, shard.share(self.name, tasks), store)
                stored = store.stored()
                late = {shard.owner(self.name, place) for place, task in enumerate(tasks) if task.name not in stored}
                if late:
                    log.info("%s: the tables wait for shard %s of %d.", self.name, listing(sorted(late)), shard.count)
                    return None
            result = self._result(plan, (yield Work(plan, tasks, store)))
            with store.lock():  # two shards may finish together
                for loop, path in zip(plan.loops, output.model_files(plan), strict=False):
                    if not path.exists():
                        self._refit(plan, loop).save(path)
                store.save(OUTLINE, result.outline)
                unchanged = self._origin and self._origin[1] == self._sections(Section.settings)
                output.write(result, plan, self._origin[0] if self._origin and unchanged else self._sections())
        return result

    def _refit(self, plan: Plan, loop: Loop) -> SavedModel:
        with one_thread():
            fit = Workload(plan, loop, loop.part.matrix(), threading.Event()).refit()
            for warning in fit.fitted.warnings:
                log.warning("%s: In the saved model: %s", self.name, warning)
            model, transforms = fit.fitted.standalone(fit.lesson.fold), fit.prepared.transforms
        return SavedModel(model, loop.design.classes, loop.part.layout, transforms, loop.confound_levels, plan.job)

    def _sections(self, form: Callable[[Section], Settings] = Section.as_written) -> Settings:
        sections = {"data": self.data, "model": self.model, "analysis": self, "output": self.output}
        return {name: form(section) for name, section in sections.items() if section}

    def _identity(self, plan: Plan) -> Settings:
        """Equal for runs whose tasks compute the same numbers, however many of them there are."""
        analysis = json.loads(json.dumps(plan.settings, default=repr))
        analysis.get("backend_options", {}).pop("verbose", None)
        del analysis["nits"]
        analysis.pop("group_test", None)
        analysis.setdefault("permutations", {}).pop("n", None)
        model = json.dumps(plan.job["model"], sort_keys=True, default=repr)
        if self.model.custom is not None:
            model = uuid.uuid4().hex  # nothing can tell whether an object from a script still does what it did
        return {
            "data": [loop.digest for loop in plan.loops],
            "loader": self.data.loader_digest(),
            "model": model,
            "analysis": analysis,
        }


def _pattern_task(plan: Plan, loop: Loop) -> Task:
    return (TimePatternTask if "map" in plan.settings else PatternTask)(loop.index)


def _loop_name(part: Part, settings: Settings) -> str:
    return f"{settings['loop_over']} {part.name}" if "loop_over" in settings else ""
