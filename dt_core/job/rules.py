"""Rules that join several keys of the analysis section, and the defaults that follow from them."""

import json
import re

from dt_core.errors import InputError, listing, located, require_known
from dt_core.job.schema import Settings, section_schema, with_defaults
from dt_core.names import as_list

RANDOM_SPLIT_SCHEMES = ("single", "loop_over_sa")
METRICS = {"classify_over": ("balanced_accuracy", "accuracy", "auc"), "regress_over": ("r2", "mae", "pearson_r")}
CDR_METRICS = ("r2", "mse", "log_likelihood")
_CDR_KEYS = {"xval_type", "nits", "train_val_test", "folds", "group_by", "train_on", "test_on", "holdout", "confirm"}
_CDR_KEYS |= {"loop_over", "score_by", "metric", "ablate", "seed"}
OTHER_LOOPS = "other_loops"
AFTER_TRAINING = ("group_test", "saliency", "activations")  # changing them changes no model
FOR_NETWORKS = ("backend_options", "transfer", "saliency", "activations")
_STEP_KEYS = {  # exactly one of each step's is needed
    "select_features": ("k", "percent"),
    "pca": ("components",),
    "remove_confounds": ("attributes",),
    "impute": (),
    "pseudo_trials": ("size",),
    "region_means": ("atlas",),
}
_MAP_KEYS = {
    "searchlight": ("radius_mm",),
    "regions": ("atlas", "masks"),
    "channels": (),
    **dict.fromkeys(("time", "time_generalization"), ("window", "step")),
}
_TUNABLE = (
    r"model\..+|analysis\.(steps\.\d+\.(k|percent|components)|scaling(_method|_per)?|balance|backend_options\..+"
    r"|transfer\.(freeze|epochs|learning_rate))"
)


def target_kind(settings: Settings) -> str:
    return "regress_over" if "regress_over" in settings else "classify_over"


def target_of(settings: Settings) -> str:
    return settings[target_kind(settings)]


def resolve_analysis(settings: Settings) -> Settings:
    """Settings that are complete as far as they can be without the data, and hold no unused key."""
    resolved = dict(settings)
    _resolve_target(resolved)
    _resolve_scheme(resolved)
    _resolve_scaling(resolved)
    _resolve_steps(resolved)
    _resolve_inference(resolved)
    _resolve_map(resolved)
    return resolved


def resolve_cdr_analysis(settings: Settings) -> Settings:
    resolved, defaults = dict(settings), with_defaults({}, section_schema("analysis"))
    if unused := [key for key in settings if key not in _CDR_KEYS and settings[key] != defaults.get(key)]:
        hints = {"permutations": 'To test predictors, list them in "ablate".', "regress_over": "It names the response."}
        raise InputError(f"analysis.{unused[0]}: has no effect with a formula. {hints.get(unused[0], 'Remove it.')}")
    if resolved.setdefault("metric", CDR_METRICS[0]) not in CDR_METRICS:
        raise InputError(f"analysis.metric: with a formula, choose from {listing(CDR_METRICS)}.")
    _resolve_scheme(resolved)
    _resolve_inference(resolved)
    return {key: value for key, value in resolved.items() if key in _CDR_KEYS}


def _resolve_target(settings: Settings) -> None:
    if "ablate" in settings:
        raise InputError('analysis.ablate: this is for a model with a "formula".')
    if ("classify_over" in settings) == ("regress_over" in settings):
        raise InputError('analysis: name the attribute to predict, in either "classify_over" or "regress_over".')
    kind = target_kind(settings)
    if settings.setdefault("metric", METRICS[kind][0]) not in METRICS[kind]:
        raise InputError(f'analysis.metric: with "{kind}", choose from {listing(METRICS[kind])}.')
    needs_classes = {
        "contrasts": "contrasts" in settings,
        "balance": settings["balance"] not in ("auto", "none"),
        "backend_options.monitor": settings["backend_options"]["monitor"].endswith("accuracy"),
        **{
            f"backend_options.augment.{key}": settings["backend_options"]["augment"].get(key)
            for key in ("label_noise", "label_smoothing")
        },
        "steps (pseudo_trials)": any(step["step"] == "pseudo_trials" for step in settings.get("steps", ())),
    }
    if kind == "regress_over" and (misfits := [key for key, needs in needs_classes.items() if needs]):
        raise InputError(f'analysis.{misfits[0]}: this needs classes, which "regress_over" does not have.')


def _resolve_steps(settings: Settings) -> None:
    reshaped = False
    for number, step in enumerate(settings.get("steps", ())):
        kind, keys = step["step"], _STEP_KEYS[step["step"]]
        with located(f"analysis.steps.{number}"):
            require_known(f"{kind} key", sorted(step.keys() - {"step", "comment"}), keys)
            if keys and len(step.keys() & keys) != 1:
                raise InputError(
                    f"{kind} needs {' or '.join(map(json.dumps, keys))}{', but not both' * (len(keys) > 1)}."
                )
            if kind == "impute" and number:
                raise InputError("impute must be the first step, since no other can work on NaN.")
            if kind == "region_means" and reshaped:
                raise InputError("region_means must come before the steps that replace the features.")
            if step.get("components", 0) > 1 and step["components"] % 1:
                raise InputError("components is a whole number, or a share of the variance below 1.")
        if kind == "remove_confounds":
            step["attributes"] = as_list(step["attributes"])
            if target_of(settings).casefold() in map(str.casefold, step["attributes"]):
                raise InputError(f"analysis.steps.{number}: the target cannot be a confound; that would reveal it.")
        reshaped |= kind in ("select_features", "pca", "region_means")


def _resolve_map(settings: Settings) -> None:
    group_test = settings.pop("group_test")
    if "map" not in settings:
        if group_test and group_test != with_defaults({}, section_schema("analysis")["properties"]["group_test"]):
            raise InputError('analysis.group_test: this is for a "map". Other jobs get their group tests anyway.')
        return
    spec = settings["map"]
    keys = _MAP_KEYS[spec["type"]]
    with located("analysis.map"):
        if unused := sorted(spec.keys() - {"type", *keys}):
            raise InputError(f'"{unused[0]}" has no effect on a {spec["type"]} map. Remove it.')
        if spec["type"] in ("searchlight", "regions") and len(spec.keys() & keys) != 1:
            raise InputError(f"{spec['type']} needs {' or '.join(map(json.dumps, keys))}.")
        if "{region}" not in spec.get("masks", "{region}"):
            raise InputError('"masks" needs {region} in its path, as in "roi-{region}.nii.gz".')
        if "{region}" in spec.get("atlas", ""):
            raise InputError('"atlas" is one file. For a file per region, use "masks".')
        kinds = [step["step"] for step in settings.get("steps", ())]
        if "region_means" in kinds or kinds != sorted(kinds, key=("select_features", "pca").__contains__):
            raise InputError(
                "in a map, select_features and pca must be the last steps, and region_means cannot be one."
            )
        if spec["type"] == "channels" and settings.get("scaling_per") in ("channel", "channel_type"):
            settings["scaling_per"] = "dataset"  # the same thing, for one channel
        if group_test and group_test["smooth_mm"] and spec["type"] != "searchlight":
            raise InputError("only a searchlight can be smoothed by group_test.smooth_mm.")
    if group_test:
        group_test.setdefault("cluster_p", 0.001 if spec["type"] == "searchlight" else 0.05)
    settings["group_test"] = group_test


def check_network_settings(settings: Settings) -> None:
    """Classic models ignore these keys, so that they can share a job with networks."""
    steps = {step["step"] for step in settings.get("steps", ())}
    for key in ("transfer", "saliency", "activations"):
        if key in settings and "map" in settings:
            raise InputError(f'analysis.{key}: this is for one network of the whole pattern, and not for a "map".')
    if "saliency" in settings:
        if lost := sorted(steps & {"select_features", "pca", "region_means"}):
            raise InputError(f"analysis.saliency: after {lost[0]}, the network no longer sees the data's own layout.")
        if "patch" in settings["saliency"] and settings["saliency"]["method"] != "occlusion":
            raise InputError('analysis.saliency.patch: this is for the method "occlusion".')
    if "transfer" not in settings:
        return
    with located("analysis.transfer"):
        if fitted := sorted(steps - {"impute", "pseudo_trials"}):
            raise InputError(f"the step {fitted[0]} would give the two networks different inputs. Leave it out.")
        if any(path.startswith("model.") for path in settings.get("tune", ())):
            raise InputError("the model is fixed by its start. Tune analysis.transfer.learning_rate or .freeze.")
        if settings["transfer"]["from"] == OTHER_LOOPS and "loop_over" not in settings:
            raise InputError('"other_loops" needs "loop_over", such as "subject".')
        if settings["transfer"]["from"] == OTHER_LOOPS and settings.get("both_directions"):
            raise InputError("pretraining would see what the other direction tests. Run each direction as a job.")


def _resolve_inference(settings: Settings) -> None:
    permutations = settings.pop("permutations", 0)
    permutations = permutations if isinstance(permutations, dict) else {"n": permutations}
    if permutations["n"]:
        settings["permutations"] = permutations
    for path in settings.get("tune", ()):
        if not re.fullmatch(_TUNABLE, path):
            raise InputError(
                f'analysis.tune: "{path}" cannot be tuned. Give a path such as model.classifier.params.C, '
                "analysis.steps.0.k, analysis.scaling_method or analysis.backend_options.batch_size."
            )
    if "holdout" not in settings and settings.pop("confirm"):
        raise InputError('analysis: there is nothing to confirm on. Set "holdout" before exploring.')


def _resolve_scheme(settings: Settings) -> None:
    scheme = settings["xval_type"]
    at_random = scheme in RANDOM_SPLIT_SCHEMES
    crosses = scheme == "cross_decode"
    uses = {"train_val_test": at_random, "validation": not at_random, "folds": scheme == "kfold"}
    for key, used in (uses | dict.fromkeys(("train_on", "test_on", "both_directions"), crosses)).items():
        if used and key not in settings:
            raise InputError(f'analysis: "{scheme}" needs "{key}", a selection such as {{"task": "imagery"}}.')
        if not used and key in settings:
            if settings[key] != section_schema("analysis")["properties"][key].get("default"):
                raise InputError(
                    f'analysis.{key}: has no effect with xval_type "{scheme}". Remove it, or change xval_type.'
                )
            del settings[key]
    if scheme == "loop_over_sa" and "loop_over" not in settings:
        raise InputError('analysis: "loop_over_sa" needs "loop_over", the attribute to loop over.')
    if scheme == "leave_one_group_out" and not settings.get("group_by"):
        raise InputError('analysis: "leave_one_group_out" needs "group_by", such as "run" or "subject".')
    if at_random:
        train, _, test = shares = settings["train_val_test"]
        if abs(sum(shares) - 100) > 0.11:  # lets 33.3 stand for a third
            raise InputError(
                f"analysis.train_val_test: {shares} adds up to {sum(shares):g}. "
                "Give percentages that add up to 100, such as [70, 15, 15]."
            )
        if not (train and test):
            raise InputError(f"analysis.train_val_test: {shares} leaves nothing to train or to test on.")


def _resolve_scaling(settings: Settings) -> None:
    value = settings.get("scaling")
    is_number = isinstance(value, int | float)
    method = settings.setdefault("scaling_method", "percentile" if is_number else "standardize")
    if method == "percentile":
        if not is_number:
            raise InputError('analysis.scaling: "percentile" needs a number from 0 to 100 here, such as 90.')
    elif method == "map_range":
        if is_number:
            raise InputError(f'analysis.scaling: "map_range" needs [min, max] here, not {value}.')
        low, high = settings.setdefault("scaling", [0, 1])
        if low >= high:
            raise InputError(f"analysis.scaling: {value} must be [min, max], with min below max.")
    elif value is not None:
        raise InputError(
            f'analysis.scaling: has no effect with scaling_method "{method}". '
            'Remove it, or choose "percentile" or "map_range".'
        )
