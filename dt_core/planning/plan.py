"""An analysis, laid out in full before anything is trained."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dt_core.cdr.formula import parse
from dt_core.cdr.timeline import Timeline
from dt_core.data.parts import Part
from dt_core.job.rules import CDR_METRICS, METRICS, OTHER_LOOPS, target_kind
from dt_core.job.schema import Settings
from dt_core.learner import Learner, Start
from dt_core.maps.places import Places
from dt_core.maps.tuned import has_tuned_path
from dt_core.names import grouping_names
from dt_core.preprocessing.steps import Step, StepInputs
from dt_core.preprocessing.transforms import Levels
from dt_core.seeds import generator
from dt_core.splits.design import Design
from dt_core.splits.permutations import Permuter
from dt_core.splits.schemes import Scheme, Split
from dt_core.stats.scoring import View


@dataclass(frozen=True, eq=False)
class Recipe:
    """One way from training samples to a model. There is one for each combination of `tune` values."""

    learner: Learner
    balance: str
    steps: list[Step]  # scaling among them
    choice: Settings


@dataclass(frozen=True, eq=False)
class Loop:
    """One value of `loop_over`, and one of the `contrasts`."""

    index: int
    part: Part
    contrast: str
    design: Design
    scheme: Scheme
    seed: int
    splits: list[list[Split]]  # by iteration, then fold
    views: list[View]
    step_inputs: StepInputs
    confound_levels: Levels
    permuter: Permuter | None
    places: Places | None = None
    start: Start | None = None
    timeline: Timeline | None = None
    units: np.ndarray | None = None  # per sample of a timeline: what its tests and bands take as independent

    @property
    def digest(self) -> str:
        """Of all that was read from files for it."""
        read = [self.step_inputs.regions, self.start.values if self.start else None]
        if self.places is not None:
            read += [self.part.layout.axes.affine, self.places.positions, np.array(self.places.labels.to_csv())]
            read += [self.places.members(0, len(self.places))] if "region" in self.places.labels else []
        return self.part.digest + "".join(hashlib.sha256(a.tobytes()).hexdigest()[:16] for a in read if a is not None)

    def random(self, *purpose: object) -> np.random.Generator:
        return generator(self.seed, self.part.name, self.contrast, *purpose)

    def without_data(self) -> Loop:
        return replace(self, part=replace(self.part, matrix=_released, cut_from=None))

    def columns(self, name: str | None = None, direction: str = "") -> dict[str, str]:
        """How a table's rows say what they belong to."""
        tags = {"contrast": self.contrast, "direction": direction}
        return {"loop": name or self.part.name} | {key: value for key, value in tags.items() if value}


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    job: Settings  # with every default filled in
    loops: list[Loop]
    recipes: list[Recipe]
    classes: tuple[Any, ...]  # of all contrasts; none in regression
    layers: list[tuple[str, str, int]]
    origin: str = ""  # a digest of the files that the samples came from, if a model will be saved or loaded
    pretraining: Plan | None = None

    @property
    def settings(self) -> Settings:
        return self.job["analysis"]

    @property
    def learner(self) -> Learner:
        return self.recipes[0].learner

    @property
    def metrics(self) -> list[str]:
        """The headline first. A map has no other."""
        if "map" in self.settings:
            return [self.settings["metric"]]
        known = CDR_METRICS if self.is_cdr else METRICS[target_kind(self.settings)]
        return sorted(known, key=lambda metric: metric != self.settings["metric"])

    @property
    def n_fits(self) -> int:
        return sum(len(folds) for loop in self.loops for folds in loop.splits)

    @property
    def is_thread_safe(self) -> bool:
        return all(recipe.learner.thread_safe for recipe in self.recipes)

    @property
    def has_patterns(self) -> bool:
        over_time_or_whole = self.settings.get("map", {"type": "time"})["type"].startswith("time")
        return over_time_or_whole and all(recipe.learner.is_linear for recipe in self.recipes)

    @property
    def is_tuned_map(self) -> bool:
        only_scales = "map" in self.settings and len(self.recipes) == 1 and self.recipes[0].steps[-1]["step"] == "scale"
        return only_scales and has_tuned_path(self.learner, generalises=self.generalises)

    @property
    def has_independent_loops(self) -> bool:
        """Scores of held-out runs come from nearly the same model, and must not be tested like subjects."""
        return "loop_over" in self.settings or not grouping_names(
            [self.settings.get("score_by", "")], "run|block|chunk"
        )

    @cached_property
    def tables(self) -> list[str]:
        """Those that its result has."""
        settings, kind_of_map = self.settings, self.settings.get("map", {}).get("type")
        has_group = len({view.name for loop in self.loops for view in loop.views}) > 1
        applies = {
            **dict.fromkeys(("summary", "metadata"), True),
            **dict.fromkeys(("acc_summary", "predictions", "timestamps"), not kind_of_map),
            **dict.fromkeys(("scores", "labels", "confusion"), self.classes and not kind_of_map),
            "history": self.layers and not kind_of_map,
            "tuning": len(self.recipes) > 1 and not kind_of_map,
            "null": "permutations" in settings,
            "group": has_group,
            "patterns": self.has_patterns,
            "map": kind_of_map,
            "clusters": has_group and settings.get("group_test") and self.has_independent_loops,
            **dict.fromkeys(("saliency", "saliency_checks"), "saliency" in settings),
            **dict.fromkeys(("irf", "coefficients", "convolved"), self.is_cdr),
            "irf_surface": self.is_cdr and parse(self.job["model"]["formula"]).network(),
            "ablation": settings.get("ablate"),
        }
        return [name for name, holds in applies.items() if holds]

    @property
    def is_cdr(self) -> bool:
        return "formula" in self.job["model"]

    @property
    def pretrains(self) -> bool:
        return self.settings.get("transfer", {}).get("from") == OTHER_LOOPS

    @property
    def generalises(self) -> bool:
        return self.settings.get("map", {}).get("type") == "time_generalization"

    def without_data(self) -> Plan:
        """A copy that a result can keep without holding samples in memory."""
        return replace(self, loops=[loop.without_data() for loop in self.loops], pretraining=None)


def _released() -> np.ndarray:
    raise RuntimeError("a result does not hold its samples")
