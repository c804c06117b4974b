"""From a job's `model` section to an Estimator, and to that section with every default filled in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dt_core.data.user_code import definition, split_reference
from dt_core.errors import InputError, listing, located, require_known
from dt_core.job.schema import Settings, section_schema, with_defaults
from dt_core.models.architectures import ARCHITECTURES, LayerSpec
from dt_core.models.classic.catalogue import CATALOGUE, classic_estimator
from dt_core.models.estimator import Estimator
from dt_core.models.input_spec import InputSpec
from dt_core.splits.targets import Target

_NETWORK_KEYS = ("compile_options", "data_format", "paired")


@dataclass(frozen=True)
class ModelSpec:
    settings: Settings
    custom: Any = None  # a script's scikit-learn estimator, or its function that builds a Keras model

    def __post_init__(self) -> None:
        settings = self.settings
        if settings.get("backend", self.backend) != self.backend:
            raise InputError(
                f'model.backend: this model needs "{self.backend}", not "{settings["backend"]}". Leave it out.'
            )
        defaults = with_defaults({}, section_schema("model"))
        unused = [key for key in _NETWORK_KEYS if settings.get(key) and settings[key] != defaults.get(key)]
        if unused and not self.is_network:
            raise InputError(f"model: {listing(unused)} is for networks, and has no effect on this model. Remove it.")
        if "architecture" in settings:
            with located("model.architecture"):
                require_known("architecture", [settings["architecture"]], ARCHITECTURES)
            if settings.get("data_format") == "channels_first":
                raise InputError("model.data_format: an architecture orders the axes itself. Remove this.")

    @property
    def is_network(self) -> bool:
        return not (self.settings.keys() & CATALOGUE.keys() or hasattr(self.custom, "fit"))

    @property
    def backend(self) -> str:
        return "keras" if self.is_network else "sklearn"

    def resolved(self, target: Target, input_specs: Sequence[InputSpec] = (), *, fill_output: bool = True) -> Settings:
        """An architecture becomes its layers, if all the inputs get the same."""
        settings = self.settings
        if not self.is_network:
            if self.custom is not None:
                return {"backend": self.backend, "comment": f"Passed in memory: {self.custom!r}"}
            return {"backend": self.backend, **self._classic(target)[1]}
        from dt_core.models.neural.layers import fitting_data_format

        resolved = {"backend": self.backend, **settings}
        if self.custom is not None:
            return {**resolved, "comment": f"Built by {getattr(self.custom, '__name__', 'a function')}."}
        if "architecture" in settings:
            sized = [_layers_for(settings, input_spec) for input_spec in input_specs]
            if not sized or sized.count(sized[0]) < len(sized):
                return resolved
            resolved |= {"comment": f"The architecture {resolved.pop('architecture')}.", "layers": sized[0]}
            resolved["data_format"] = "channels_last"
        if "layers" not in resolved:
            return resolved
        layers = _completed(resolved["layers"], resolved, target)
        if input_specs and "data_format" not in resolved:
            resolved["data_format"] = fitting_data_format(layers, input_specs[0])
        return resolved | ({"layers": layers} if fill_output else {})

    def estimator(self, analysis: Settings, target: Target, input_specs: Sequence[InputSpec] = ()) -> Estimator:
        """Also checks all that can be checked without the data."""
        if self.is_network:
            return self._network(self.resolved(target, input_specs, fill_output=False), analysis, target)
        if self.custom is None:
            return self._classic(target)[0]
        from dt_core.models.classic.general import SklearnEstimator

        with located("model"):
            return SklearnEstimator(self.custom, classifies=target.is_categorical)

    def _classic(self, target: Target) -> tuple[Estimator, Settings]:
        role, settings = "classifier" if target.is_categorical else "regressor", self.settings
        if role not in settings:
            raise InputError(f'model: "{target.key}" needs a "{role}", such as {{"{role}_type": "ridge"}}.')
        with located(f"model.{role}"):
            estimator, name, params = classic_estimator(role, settings[role][f"{role}_type"], settings[role]["params"])
        return estimator, {role: {f"{role}_type": name, "params": params}}

    def _network(self, settings: Settings, analysis: Settings, target: Target) -> Estimator:
        from dt_core.models.neural.layers import build_network, call_builder, check_layers
        from dt_core.models.neural.network import Network
        from dt_core.models.neural.training import Schedule

        custom, options, paired = self.custom, settings["compile_options"], settings.get("paired", False)
        data_format = "channels_last" if "architecture" in settings else settings.get("data_format")
        blends = any(analysis["backend_options"]["augment"].get(key) for key in ("mixup", "label_smoothing"))
        misfits = {
            "regression": not target.is_categorical,
            'a "loss"': "loss" in options,
            "mixup or label smoothing": blends,
        }
        misfits["batches under 4"] = analysis["backend_options"]["batch_size"] < 4
        if paired and any(misfits.values()):
            raise InputError(f"model.paired: this cannot go with {next(filter(misfits.get, misfits))}.")

        def build(input_spec: InputSpec, target: Target) -> Any:
            if custom is None and "builder" not in settings:
                return build_network(
                    _completed(_layers_for(settings, input_spec), settings, target), input_spec, data_format
                )
            function = custom or definition(*(split_reference(settings["builder"]) or ()))
            return call_builder(function, input_spec.shape, target, paired=paired)

        if "layers" in settings:
            check_layers(settings["layers"], data_format)
        # The user's own code may have changed since it was last compiled.
        identity = "" if custom or ".py:" in repr(settings) else repr((settings, data_format))
        schedule = Schedule(**analysis["backend_options"])
        network = Network(
            build, options, schedule, paired=paired, tuning=analysis.get("transfer", {}), identity=identity
        )
        # These were once read or trained in another way.
        as_in_fit = options["optimizer_options"].keys() & {"use_ema", "loss_scale_factor"}
        network.revision = int("builder" in settings or "hinge" in options.get("loss", "") or bool(as_in_fit))
        return network


def model_name(model: Settings) -> str:
    """Of a resolved `model` section."""
    for role in model.keys() & CATALOGUE.keys():
        return model[role][f"{role}_type"]
    return model.get("architecture") or ("a neural network" if model.get("backend") == "keras" else "a custom model")


def _layers_for(settings: Settings, input_spec: InputSpec) -> list[LayerSpec]:
    with located("model.architecture"):
        return settings.get("layers") or ARCHITECTURES[settings["architecture"]](input_spec)


def _completed(layers: list[LayerSpec], settings: Settings, target: Target) -> list[LayerSpec]:
    from dt_core.models.neural.layers import complete_layers

    return complete_layers(
        layers, target, settings["compile_options"].get("loss"), paired=settings.get("paired", False)
    )
