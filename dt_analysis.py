"""DTAnalysis: plans splits and tasks, has them run, and hands the results to DTOutput."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dt_core.data.parts import Part
from dt_core.data.paths import Found
from dt_core.errors import InputError, listing, located, log
from dt_core.execution.scheduler import Progress, Run, Work, records_of, run_to_end
from dt_core.execution.shards import Shard
from dt_core.execution.store import Store
from dt_core.form import Form
from dt_core.job.reading import set_path
from dt_core.job.rules import (
    FOR_NETWORKS,
    OTHER_LOOPS,
    check_network_settings,
    resolve_analysis,
    resolve_cdr_analysis,
)
from dt_core.job.schema import Settings, section_schema, with_defaults
from dt_core.job.section import Section
from dt_core.job.variants import grid
from dt_core.planning.loops import Subset, check_group_map, model_layout, permutation_notes, plan_loop
from dt_core.planning.plan import Loop, Plan, Recipe
from dt_core.planning.subsets import cut_subsets, files_for
from dt_core.preprocessing.steps import with_scaling
from dt_core.results.comparison import OUTLINE
from dt_core.results.map_result import MapResult
from dt_core.results.result import Result
from dt_core.splits.leaks import check_samples
from dt_core.tasks.cutting import all_tasks, identity_of, pattern_task
from dt_core.tasks.fits import PatternRecord
from dt_core.tasks.transfer import pretraining_plan, pretraining_tasks, saved_start, with_starts
from dt_data import DTData
from dt_model import DTModel
from dt_output import DTOutput

_SAVED_MODELS = {"trained_model", "fold_models"}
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
        settings = (resolve_cdr_analysis if self.model.is_cdr else resolve_analysis)(self.settings())
        self.data.resolved()
        self._atlases(settings)
        if self.output:
            self.output.resolved()
        if self._asked_files() & _SAVED_MODELS and "map" in settings:
            raise InputError('output: a map has a model at every place, so there is no "trained_model" to save.')
        if self.model.is_cdr:
            if "fold_models" in self._asked_files():
                raise InputError('output: a formula\'s folds are not saved. Ask for "trained_model".')
            self.model.learner(settings, 0)
            return settings
        if self.model.is_network:
            if "saliency" in self._asked_files():
                settings.setdefault("saliency", with_defaults({}, section_schema("analysis")["properties"]["saliency"]))
            check_network_settings(settings)
            self._saved_starts(settings)
        self._recipes(settings, "dataset", 2 if "classify_over" in settings else 0)
        return settings

    def plan(self) -> Plan:
        """Read the data, draw every split, and refuse what cannot work. Nothing is trained."""
        settings = self.validate()
        if self.model.is_cdr:
            return self._cdr_plan(settings)
        parts = list(self._checked_parts(settings))
        subsets, classes = cut_subsets(parts, settings, self._atlases(settings))
        axes = parts[0].layout.axes
        mixes_types = axes.channel_types and settings.get("map", {}).get("type") not in ("channels", "regions")
        per = "feature" if axes.features else "channel_type" if mixes_types else "dataset"
        n_classes = len(subsets[0].classes)
        recipes = self._recipes(settings, per, n_classes)
        loops = self._plan_loops(plan_loop, subsets, settings, recipes)
        check_group_map(loops, settings)
        networked = loops if self.model.is_network else []
        forms = list(dict.fromkeys(Form.of(model_layout(loop, recipes[0])) for loop in networked))
        recipes = self._recipes(settings, per, n_classes, forms) if forms else recipes
        distinct = {
            (recipe, Form.of(layout) if forms else layout.n_features, len(loop.design.classes)): layout
            for recipe in recipes
            for loop in loops
            for layout in [model_layout(loop, recipe)]
        }
        layers = [recipe.learner.check(layout, count) for (recipe, _, count), layout in distinct.items()]
        for note in permutation_notes(loops):
            log.info("%s: %s", self.name, note)

        settings.setdefault("scaling_per", per)
        if len({recipe.balance for recipe in recipes}) == 1:
            settings["balance"] = recipes[0].balance
        for key in () if forms else FOR_NETWORKS:
            settings.pop(key, None)
        one_width = len({len(subset.classes) for subset in subsets}) == 1
        model = self.model.resolved(n_classes, forms, fill_output=one_width)
        origin = self.data.origin() if "transfer" in settings or self._asked_files() & _SAVED_MODELS else ""
        plan = Plan(self.name, self._job(model, settings), loops, recipes, classes, layers[0], origin)
        return self._with_network_parts(plan, forms) if forms else plan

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
                    started = yield from self._pretrained(plan, None)
                    result = self._result(started, (yield Work(started, all_tasks(plan, self._asked_files()))))
            finally:
                for recipe in plan.recipes:
                    recipe.learner.release()
        except Exception as error:
            if isinstance(self.output, DTOutput):
                self.output.record_failure(error)
            raise
        if result and plan.layers:
            log.info("%s: trained on the %s.", self.name, listing(result.devices))
        for warning in result.warnings if result else ():
            log.warning("%s: %s", self.name, warning)
        return result

    def _cdr_plan(self, settings: Settings) -> Plan:
        from dt_core.planning.cdr import plan_cdr_loop

        parts = list(self.data.parts(settings.get("loop_over")))
        recipes = [Recipe(self.model.learner(settings, 0), "none", [], {})]
        if parts[0].layout.axes.events is None:
            raise InputError('data: a formula needs events and responses. Use "loader": "time_series".')
        if "time" not in parts[0].attributes or self.data.prepare:
            raise InputError('data: the responses need a "time" attribute, and take transforms in place of "prepare".')
        timed = {**settings, "regress_over": "time"}  # splits need no target, and every response has a time
        loops = self._plan_loops(plan_cdr_loop, cut_subsets(parts, timed, None)[0], timed, recipes)
        return Plan(self.name, self._job(self.model.resolved(), settings), loops, recipes, (), [])

    def _job(self, model: Settings, analysis: Settings) -> Settings:
        job = {"data": self.data.resolved(), "model": model, "analysis": analysis}
        return job | ({"output": self.output.resolved()} if self.output else {})

    def _checked_parts(self, settings: Settings) -> Iterator[Part]:
        """Whatever needs the samples is done as each part is read, while they are in memory."""
        imputes = any(step["step"] == "impute" for step in settings.get("steps", ()))
        for part in self.data.parts(settings.get("loop_over"), allow_nan=imputes):
            if part.layout.axes.events is not None:
                raise InputError('model: events and responses need a "formula". See docs/deconvolution.md.')
            with located(_loop_name(part, settings)):
                check_samples(part, settings)
            if self.output:
                _ = part.digest
            yield part

    def _plan_loops(
        self, plan_one: Callable[..., Loop], subsets: list[Subset], settings: Settings, recipes: list[Recipe]
    ) -> list[Loop]:
        """Names every loop value that cannot be analysed, not only the first."""
        loops, faults = [], []
        for index, subset in enumerate(subsets):
            try:
                with located(_loop_name(subset.part, settings)), located(subset.contrast):
                    loops.append(plan_one(index, subset, settings, recipes))
            except InputError as error:
                faults.append(str(error))
        if faults:
            more = len(faults) - _MOST_FAULTS_SHOWN
            raise InputError("\n".join(faults[:_MOST_FAULTS_SHOWN] + ([f"...and {more} more."] if more > 0 else [])))
        return loops

    def _asked_files(self) -> set[str]:
        return set(self.output.file_types()) if self.output else set()

    def _saved_starts(self, settings: Settings) -> Found | None:
        """The models that `transfer` names. Also makes their path absolute."""
        if settings.get("transfer", {}).get("from", OTHER_LOOPS) == OTHER_LOOPS:
            return None
        with located("analysis.transfer.from"):
            found = self.data.find(settings["transfer"]["from"])
        settings["transfer"]["from"] = found.whole
        return found

    def _with_network_parts(self, plan: Plan, forms: list[Form]) -> Plan:
        """With the weights that each loop value starts from, and the layers whose outputs are kept."""
        settings, loops = plan.settings, plan.loops
        if "activations" in self._asked_files() and "activations" not in settings:
            layers = self.model.resolved(2, forms[:1]).get("layers", ())
            settings["activations"] = [layer["name"] for layer in layers if "name" in layer]
            if not settings["activations"]:
                raise InputError('output: for "activations", give layers a "name", or list them in the analysis.')
            check_network_settings(settings)
        with located("analysis.transfer"):
            if found := self._saved_starts(settings):
                code = self.model.code_files()
                paths = [files_for(loop.part, found)[""] for loop in loops]
                loops = [
                    replace(loop, start=saved_start(loop, path, code, settings, plan.origin))
                    for loop, path in zip(loops, paths, strict=True)
                ]
            if plan.pretrains:
                plan = replace(plan, pretraining=self._pretraining(plan, forms))
        for loop in loops if found else loops[: "activations" in settings]:
            layout, names = model_layout(loop, plan.recipes[0]), settings.get("activations", [])
            plan.learner.check_parts(layout, len(loop.design.classes), loop.start, names)
        return replace(plan, loops=loops)

    def _pretraining(self, plan: Plan, forms: list[Form]) -> Plan:
        plain = {key: value for key, value in plan.settings.items() if key not in ("transfer", "tune")}
        return pretraining_plan(plan, self._recipes(plain, plain["scaling_per"], len(plan.classes), forms)[0])

    def _pretrained(self, plan: Plan, store: Store | None) -> Run:
        if not plan.pretraining:
            return plan
        records = yield Work(plan.pretraining, pretraining_tasks(plan.pretraining), store)
        plan.pretraining.learner.release()
        return with_starts(plan, records)

    def _recipes(self, settings: Settings, per: str, n_classes: int, forms: Sequence[Form] = ()) -> list[Recipe]:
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
                learner = model.learner(own, n_classes, forms)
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

    def _result(self, plan: Plan, records: list[Any]) -> Result:
        """Patterns that no file needed are left until they are asked for."""
        patterns = [record for record in records if isinstance(record, PatternRecord)]
        later = partial(records_of, Work(plan, [pattern_task(plan, loop) for loop in plan.loops]))
        kind = MapResult if "map" in plan.settings else Result
        if plan.is_cdr:
            from dt_core.results.cdr_result import CdrResult

            kind = CdrResult
        starts = self._saved_starts(plan.settings)
        inputs = [
            *self.data.inputs(),
            *map(Path, self.model.code_files()),
            *(match.path for match in (starts.matches if starts else ())),
        ]
        return kind(plan, records, inputs, patterns.copy if patterns else later)

    def _run_and_write(self, plan: Plan, output: DTOutput, shard: Shard | None) -> Run:
        tasks = all_tasks(plan, self._asked_files())
        names = [task.name for task in (*(pretraining_tasks(plan.pretraining) if plan.pretraining else ()), *tasks)]
        identity = identity_of(plan, self.data.loader_digest(), self.model.code_digest())
        with output.claim(plan, identity, names, shard) as store:
            if all(path.exists() for path in output.paths(plan)):
                log.info("%s: already done; its results are in %s.", self.name, output.folder)
            plan = yield from self._pretrained(plan, store)
            if shard:
                yield Work(plan, shard.share(self.name, tasks), store)
                stored = store.stored()
                late = {shard.owner(self.name, place) for place, task in enumerate(tasks) if task.name not in stored}
                if late:
                    log.info("%s: the tables wait for shard %s of %d.", self.name, listing(sorted(late)), shard.count)
                    return None
            result = self._result(plan, (yield Work(plan, tasks, store)))
            with store.lock():  # two shards may finish together
                store.save(OUTLINE, result.outline)
                unchanged = self._origin and self._origin[1] == self._sections(Section.settings)
                output.write(result, plan, self._origin[0] if self._origin and unchanged else self._sections())
        return result

    def _sections(self, form: Callable[[Section], Settings] = Section.as_written) -> Settings:
        sections = {"data": self.data, "model": self.model, "analysis": self, "output": self.output}
        return {name: form(section) for name, section in sections.items() if section}


def _loop_name(part: Part, settings: Settings) -> str:
    return f"{settings['loop_over']} {part.name}" if "loop_over" in settings else ""
