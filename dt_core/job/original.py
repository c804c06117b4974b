"""Translates jobs written for the original DeLINEATE. No other module knows their forms."""

import copy
from typing import Any

from dt_core.errors import InputError
from dt_core.job.rules import FROM_EVIDENCE, RANDOM_SPLIT_SCHEMES
from dt_core.job.schema import Settings

_OUTPUT_KEYS = ("output_location", "output_filename_stem", "output_file_types")
_MAT_LOADERS = ("matfile_loader_convert_to_float", "sample_generic_matfile_loader")
_KERAS_2_RATES = {"sgd": 0.01, "adagrad": 0.01, "adadelta": 1.0, "adamax": 0.002, "nadam": 0.002}


def translate(written: Any) -> tuple[Any, bool]:
    """The job in today's form, and whether it says nothing of groups, which the original did not have.

    Whatever is malformed is left for validation to report.
    """
    job = copy.deepcopy(written)
    analysis = _section(job, "analysis")
    if moved := {key: analysis.pop(key) for key in _OUTPUT_KEYS if key in analysis}:
        job["output"] = moved | _section(job, "output")
    _translate_data(_section(job, "data"))
    for model in (_section(job, "model"), *_section(job, "models").values()):
        _translate_classifier(model)
        _translate_network(model)
    ungrouped = job != written and "group_by" not in analysis and analysis.get("xval_type") in RANDOM_SPLIT_SCHEMES
    if ungrouped:
        analysis["group_by"] = FROM_EVIDENCE
    if job != written and analysis.get("xval_type") in RANDOM_SPLIT_SCHEMES:
        analysis.setdefault("scaling_per", "dataset")
    return job, ungrouped


def _section(holder: Any, key: str) -> Settings:
    return holder[key] if isinstance(holder, dict) and isinstance(holder.get(key), dict) else {}


def _rename(settings: Settings, old: str, new: str) -> None:
    if old in settings:
        if new in settings:
            raise InputError(f'"{old}" is the older name for "{new}". Give only one of them.')
        settings[new] = settings.pop(old)


def _translate_data(data: Settings) -> None:
    _rename(data, "files", "loader_params")
    params = data.get("loader_params")
    if data.get("loader") in _MAT_LOADERS:
        if not isinstance(params, list) or len(params) < 3:
            raise InputError(
                f"data: {data['loader']} takes a list: the path, the data variable, then attribute variables."
            )
        path, samples, *rest = params
        attributes = [name for item in rest for name in (item if isinstance(item, list) else [item])]
        data["loader"] = "mat"
        data["loader_params"] = {"path": path, "samples": samples, "attributes": attributes, "sample_axis": 0}


def _translate_classifier(model: Any) -> None:
    classifier = _section(model, "classifier")
    classifier.pop("implementation", None)
    if not classifier or model.get("backend") != "pymvpa":
        return
    model["backend"] = "sklearn"
    params = classifier.setdefault("params", {})
    if str(classifier.get("classifier_type")).upper() == "SVM" and isinstance(params, dict):
        cost = params.get("C", -1)
        if isinstance(cost, int | float) and cost < 0:
            params |= {"C": -cost, "scale_C": True}


def _translate_network(model: Any) -> None:
    layers = model.get("layers") if isinstance(model, dict) else None
    for layer in layers if isinstance(layers, list) else ():
        if isinstance(layer, dict) and layer.get("layer_type") == "LeakyReLU":
            _rename(layer, "alpha", "negative_slope")
    compile_options = _section(model, "compile_options")
    options = _section(compile_options, "optimizer_options")
    _rename(options, "lr", "learning_rate")
    if "epsilon" in options and options["epsilon"] is None:
        del options["epsilon"]
    if decay := options.pop("decay", 0):
        rate = options.get("learning_rate", _KERAS_2_RATES.get(str(compile_options.get("optimizer")).lower(), 0.001))
        options["learning_rate"] = {
            "schedule": "InverseTimeDecay",
            "initial_learning_rate": rate,
            "decay_steps": 1,
            "decay_rate": decay,
        }
