"""An analysis, laid out in full before anything is trained."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dt_core.cdr.timeline import Timeline
from dt_core.data.parts import Part
from dt_core.job.rules import CDR_METRICS, METRICS, OTHER_LOOPS, target_kind
from dt_core.job.schema import Settings
from dt_core.learner import Learner, Start
from dt_core.maps.places import Places
from dt_core.maps.tuned import has_tuned_path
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

    def without_data(self) -> "Loop":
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
    pretraining: "Plan | None" = None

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
        if self.is_tuned_map and not self.has_patterns:
            return True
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
    def is_cdr(self) -> bool:
        return "formula" in self.job["model"]

    @property
    def pretrains(self) -> bool:
        return self.settings.get("transfer", {}).get("from") == OTHER_LOOPS

    @property
    def generalises(self) -> bool:
        return self.settings.get("map", {}).get("type") == "time_generalization"

    def without_data(self) -> "Plan":
        """A copy that a result can keep without holding samples in memory."""
        return replace(self, loops=[loop.without_data() for loop in self.loops], pretraining=None)


def _released() -> np.ndarray:
    raise RuntimeError("a result does not hold its samples")
