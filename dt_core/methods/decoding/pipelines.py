"""The ways from training samples to a model: steps, balancing and an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dt_core.errors import InputError, listing, located
from dt_core.job.schema import Settings
from dt_core.job.variants import grid
from dt_core.methods.base import AnalysisSpec
from dt_core.methods.decoding.maps.fast_paths import has_fast_path
from dt_core.methods.decoding.rules import INPUT_WEIGHTS, resolved_settings, steps_of
from dt_core.models.architectures import with_inputs_taken
from dt_core.models.estimator import Estimator
from dt_core.models.input_spec import InputSpec
from dt_core.models.spec import ModelSpec
from dt_core.spaces.base import space_of
from dt_core.splits.targets import Target
from dt_core.stats.scoring import goodness
from dt_core.steps.fitted import FittedStep
from dt_core.steps.scale import Scale
from dt_core.steps.weigh_inputs import WeighInputs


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
        return not self.has_inputs and next((step.reads_power for step in self.steps if step.replaces_features), False)

    @property
    def has_inputs(self) -> bool:
        return any(isinstance(step, WeighInputs) for step in self.steps)

    @property
    def is_kept_by_split(self) -> bool:
        """Whether its steps cost far more than a model, and serve every permutation."""
        return not self.uses_labels and any(step.is_per_sample or step.trains_network for step in self.steps)

    def of_one_input(self, name: str) -> Pipeline:
        def alone(step: FittedStep) -> FittedStep:
            return WeighInputs(step.settings | {"weights": {own: int(own == name) for own in step["weights"]}})

        steps = [alone(step) if isinstance(step, WeighInputs) else step for step in self.steps]
        return replace(
            self, steps=steps, choice={key: value for key, value in self.choice.items() if key != INPUT_WEIGHTS}
        )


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
            estimator = model_of(chosen).estimator(own, target, inputs)
            steps = _all_steps(own, per, estimator, input_names(spec))
            pipelines.append(Pipeline(estimator, _balance(own["balance"], estimator, target), steps, choice))
    return pipelines


def input_names(spec: AnalysisSpec) -> list[str]:
    return list(spec.data.settings().get("inputs", ()))


def model_of(spec: AnalysisSpec) -> ModelSpec:
    if "layers" not in spec.model:
        return ModelSpec(spec.model, spec.custom)
    return ModelSpec(spec.model | {"layers": with_inputs_taken(spec.model["layers"], input_names(spec))}, spec.custom)


def _all_steps(settings: Settings, per: str, estimator: Estimator, inputs: list[str]) -> list[FittedStep]:
    """Those that the job names, with what they and the model need. Inputs are scaled apart, and then weighed."""
    steps = [each for step in (*steps_of(settings), *estimator.own_steps()) for each in (*step.preceded_by(), step)]
    scale = Scale.of({"scaling_method": "none"}) if estimator.own_steps() else Scale.of(settings, per)
    if not inputs:
        return scale.among(steps)
    if estimator.own_steps():
        raise InputError("model: MDM and CCA take one input. For several, use the step tangent_space.")
    count = next((number for number, step in enumerate(steps) if step.joins_inputs), len(steps))
    weights = dict.fromkeys(inputs, 1) | settings.get("input_weights", {})
    is_classic = not estimator.is_network
    weighing = WeighInputs({"weights": weights, "equalises": is_classic or count < len(steps), "drops": is_classic})
    return [*scale.among(steps[:count]), weighing, *steps[count:]]


def _balance(asked: str, estimator: Estimator, target: Target) -> str:
    if asked == "auto":
        return estimator.auto_balance if target.is_categorical else "none"
    if asked == "weights" and not estimator.takes_weights:
        raise InputError('analysis.balance: this classifier takes no weights. Use "undersample" or "none".')
    return asked
