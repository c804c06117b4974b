"""The ways from training samples to a model: steps, balancing and an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dt_core.errors import InputError, listing, located
from dt_core.job.schema import Settings
from dt_core.job.variants import grid
from dt_core.methods.base import AnalysisSpec
from dt_core.methods.decoding.maps.fast_paths import has_fast_path
from dt_core.methods.decoding.rules import resolved_settings, steps_of
from dt_core.models.estimator import Estimator
from dt_core.models.input_spec import InputSpec
from dt_core.models.spec import ModelSpec
from dt_core.spaces.base import space_of
from dt_core.splits.targets import Target
from dt_core.stats.scoring import goodness
from dt_core.steps.fitted import FittedStep
from dt_core.steps.scale import Scale


@dataclass(frozen=True, eq=False)
class Pipeline:
    estimator: Estimator
    balance: str
    steps: list[FittedStep]  # scaling among them
    choice: Settings  # its `tune` values

    @property
    def scale(self) -> Scale:
        return next(step for step in self.steps if isinstance(step, Scale))

    @property
    def only_scales(self) -> bool:
        return len(self.steps) == 1

    @property
    def uses_labels(self) -> bool:
        """Before the estimator does."""
        return any(step.uses_labels for step in self.steps)

    @property
    def is_linear(self) -> bool:
        return self.estimator.is_linear and all(step.is_linear for step in self.steps)

    @property
    def reads_power(self) -> bool:
        """Whether all that it takes from an epoch is how its channels vary together."""
        return next((step.reads_power for step in self.steps if step.replaces_features), False)


@dataclass(frozen=True, eq=False)
class Decoder:
    """What every fit of an analysis shares."""

    job: Settings
    metrics: list[str]  # the headline first
    pipelines: list[Pipeline]  # one for each combination of `tune` values
    origin: str  # a digest of the files that the samples came from, if a model will be saved or loaded

    @property
    def settings(self) -> Settings:
        return self.job["analysis"]

    @property
    def estimator(self) -> Estimator:
        return self.pipelines[0].estimator

    @property
    def is_tuned(self) -> bool:
        return len(self.pipelines) > 1

    @cached_property
    def generalises(self) -> bool:
        space = space_of(self.settings)
        return bool(space and space.generalises)

    @property
    def has_fast_path(self) -> bool:
        """In a map."""
        is_plain = not self.is_tuned and not any(step.replaces_features for step in self.pipelines[0].steps)
        return is_plain and has_fast_path(self.estimator, generalises=self.generalises)

    def best(self, inner_scores: list[float]) -> int:
        """The number of the first pipeline with the best inner score."""
        scores = goodness(self.metrics[0], np.array(inner_scores or [0.0]))
        return int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))


def pipelines_of(
    spec: AnalysisSpec, settings: Settings, target: Target, per: str = "dataset", inputs: Sequence[InputSpec] = ()
) -> list[Pipeline]:
    """`per` is what scaling pools if the job does not say. `inputs` are what a network is given."""
    pipelines = []
    for choice in grid(settings.get("tune", {}), "analysis.tune"):
        values = listing(f"{path} = {value}" for path, value in choice.items())
        with located(f"analysis.tune, with {values}" if choice else ""):
            chosen = spec.changed(choice) if choice else spec
            own = resolved_settings(chosen.settings) if choice else settings
            estimator = ModelSpec(chosen.model, chosen.custom).estimator(own, target, inputs)
            named = [*steps_of(own), *estimator.own_steps()]
            scale = Scale.of({"scaling_method": "none"}) if estimator.own_steps() else Scale.of(own, per)
            steps = scale.among([each for step in named for each in (*step.preceded_by(), step)])
            pipelines.append(Pipeline(estimator, _balance(own["balance"], estimator, target), steps, choice))
    return pipelines


def _balance(asked: str, estimator: Estimator, target: Target) -> str:
    if asked == "auto":
        return estimator.auto_balance if target.is_categorical else "none"
    if asked == "weights" and not estimator.takes_weights:
        raise InputError('analysis.balance: this classifier takes no weights. Use "undersample" or "none".')
    return asked
