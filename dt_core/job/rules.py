"""Rules that join several keys of the analysis section, and the defaults that follow from them."""

from dt_core.errors import InputError
from dt_core.job.schema import Settings, section_schema

RANDOM_SPLIT_SCHEMES = ("single", "loop_over_sa")


def resolve_analysis(settings: Settings) -> Settings:
    """Settings that are complete as far as they can be without the data, and hold no unused key."""
    if "classify_over" not in settings:
        raise InputError('analysis: "classify_over" is missing. Name the attribute to predict.')
    resolved = dict(settings)
    _resolve_scheme(resolved)
    _resolve_scaling(resolved)
    return resolved


def _resolve_scheme(settings: Settings) -> None:
    scheme = settings["xval_type"]
    at_random = scheme in RANDOM_SPLIT_SCHEMES
    for key, used in {"train_val_test": at_random, "validation": not at_random, "folds": scheme == "kfold"}.items():
        if not used:
            if settings[key] != section_schema("analysis")["properties"][key]["default"]:
                raise InputError(f'analysis.{key}: has no effect with xval_type "{scheme}". Remove it.')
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
