"""Rules that join several of decoding's keys, and the defaults that follow from them."""

import re

from dt_core.errors import InputError, located, require_known
from dt_core.job.rules import resolve_inference, resolve_metric, resolve_scheme
from dt_core.job.schema import Settings
from dt_core.names import as_list
from dt_core.spaces.base import resolve_map, space_of
from dt_core.splits.targets import Target, named_target
from dt_core.steps.fitted import FITTED_STEPS, FittedStep
from dt_core.steps.scale import resolve_scaling

OTHER_LOOPS, AUTOENCODER = "other_loops", "autoencoder"
INPUT_WEIGHTS = "analysis.input_weights"
FOR_NETWORKS = ("backend_options", "transfer", "saliency", "activations")
_TUNABLE = (
    r"model\..+|analysis\.(scaling(_method|_per)?|balance|input_weights|backend_options\..+"
    r"|transfer\.(freeze|epochs|learning_rate))"
)


def steps_of(settings: Settings) -> list[FittedStep]:
    return FITTED_STEPS.each(settings.get("steps", []), "analysis.steps")


def resolved_settings(given: Settings) -> Settings:
    """Complete as far as they can be without the data, and with no unused key."""
    settings, target = dict(given), named_target(given)
    resolve_metric(settings, target.metrics, f'"{target.key}"')
    _check_needs_for_classes(settings, target)
    resolve_scheme(settings)
    resolve_scaling(settings)
    _resolve_steps(settings, target)
    resolve_inference(settings)
    _check_tuning(settings)
    resolve_map(settings)
    return settings


def _check_needs_for_classes(settings: Settings, target: Target) -> None:
    options = settings["backend_options"]
    needs = {
        "contrasts": "contrasts" in settings,
        "balance": settings["balance"] not in ("auto", "none"),
        "backend_options.monitor": options["monitor"].endswith("accuracy"),
        "backend_options.augment.label_noise": options["augment"].get("label_noise"),
        "backend_options.augment.label_smoothing": options["augment"].get("label_smoothing"),
    }
    for key, needs_classes in needs.items():
        if needs_classes and not target.is_categorical:
            raise InputError(f'analysis.{key}: this needs classes, which "{target.key}" does not have.')


def _resolve_steps(settings: Settings, target: Target) -> None:
    steps = steps_of(settings)
    for number, step in enumerate(steps):
        with located(f"analysis.steps.{number}"):
            step.check(steps[:number], target)
            settings["steps"][number] |= step.resolved()
            if step.sees_whole_groups and any(earlier.replaces_features for earlier in steps[:number]):
                raise InputError(f"{step.name} must come before the steps that replace the features.")
            if step.trains_network and ("map" in settings or step.name in [own.title for own in steps[:number]]):
                raise InputError(f"{step.name} can be used once, and not in a map.")
            if "map" not in settings:
                continue
            if step.sees_whole_groups and (space := space_of(settings)) and space.generalises:
                raise InputError(f"{step.name} cannot be a step of a map across time.")
            if "atlas" in step.keys:
                raise InputError(f"{step.name} cannot be a step of a map.")
            if number and steps[number - 1].replaces_features and not step.replaces_features:
                raise InputError(f"in a map, {steps[number - 1].title} must be among the last steps.")


def _check_tuning(settings: Settings) -> None:
    steps = {str(number): step for number, step in enumerate(steps_of(settings))}
    for path in settings.get("tune", ()):
        number, _, key = path.removeprefix("analysis.steps.").partition(".")
        if not (number in steps and steps[number].can_tune(key)) and not re.fullmatch(_TUNABLE, path):
            raise InputError(
                f'analysis.tune: "{path}" cannot be tuned. Give a path such as model.classifier.params.C, '
                "analysis.steps.0.k, analysis.scaling_method or analysis.backend_options.batch_size."
            )


def check_network_settings(settings: Settings) -> None:
    """Classic models ignore these keys, so that they can share a job with networks."""
    steps = steps_of(settings)
    for key in ("transfer", "saliency", "activations"):
        if key in settings and "map" in settings:
            raise InputError(f'analysis.{key}: this is for one network of the whole pattern, and not for a "map".')
        if key in settings and key != "transfer" and "decide_by" in settings:
            raise InputError(f'analysis.{key}: this is of single samples. Run it as a job with no "decide_by".')
    if "saliency" in settings:
        if lost := [step.title for step in steps if step.replaces_features]:
            raise InputError(f"analysis.saliency: after {lost[0]}, the network no longer sees the data's own layout.")
        if "patch" in settings["saliency"] and settings["saliency"]["method"] != "occlusion":
            raise InputError('analysis.saliency.patch: this is for the method "occlusion".')
    if "transfer" not in settings:
        return
    if settings["transfer"]["from"] == AUTOENCODER:
        return
    with located("analysis.transfer"):
        if fitted := [step.title for step in steps if not step.keeps_meaning]:
            raise InputError(f"the step {fitted[0]} would give the two networks different inputs. Leave it out.")
        if any(path.startswith("model.") for path in settings.get("tune", ())):
            raise InputError("the model is fixed by its start. Tune analysis.transfer.learning_rate or .freeze.")
        if pretrains(settings) and "loop_over" not in settings:
            raise InputError('"other_loops" needs "loop_over", such as "subject".')
        if pretrains(settings) and settings.get("both_directions"):
            raise InputError("pretraining would see what the other direction tests. Run each direction as a job.")


def pretrains(settings: Settings) -> bool:
    return settings.get("transfer", {}).get("from") == OTHER_LOOPS


def learns_unlabelled(settings: Settings) -> bool:
    return settings.get("transfer", {}).get("from") == AUTOENCODER or any(
        step.learns_unlabelled for step in steps_of(settings)
    )


def resolve_inputs(settings: Settings, names: list[str], *, is_network: bool) -> None:
    """`names` are those of the data's inputs, if it has several."""
    steps = steps_of(settings)
    for number, step in enumerate(steps):
        with located(f"analysis.steps.{number}"):
            if "input" in step.settings and (not names or any(own.joins_inputs for own in steps[: number + 1])):
                raise InputError('"input" names one of the data\'s "inputs", before any step that joins them.')
            require_known("input", as_list(step.get("input")), names)
            if names and (step.sees_whole_groups or "atlas" in step.keys):
                raise InputError(f"{step.name} cannot go with several inputs.")
    if not names:
        if "input_weights" in settings or settings.get("scaling_per") == "input":
            raise InputError('analysis: "input_weights" and scaling per input need "inputs" in the data.')
        return
    if "map" in settings or settings.get("transfer", {}).get("from", AUTOENCODER) != AUTOENCODER:
        raise InputError('data.inputs: these cannot go with a "map", or with a "transfer" but from an autoencoder.')
    if "input_weights" in settings:
        with located("analysis.input_weights"):
            require_known("input", settings["input_weights"], names)
            if not any((dict.fromkeys(names, 1) | settings["input_weights"]).values()):
                raise InputError("some input needs a weight above 0.")
    elif len(names) > 1 and not (is_network or any(step.trains_network for step in steps)):
        raised = [{name: weight} for weight in (4, 100) for name in names]
        settings["tune"] = {INPUT_WEIGHTS: [dict.fromkeys(names, 1) | own for own in ({}, *raised)]} | settings.get(
            "tune", {}
        )
