"""Rules that join several of the analysis's common keys, and the defaults that follow from them."""

from collections.abc import Sequence

from dt_core.errors import InputError, listing
from dt_core.job.schema import Settings, section_schema
from dt_core.names import as_list

RANDOM_SPLIT_SCHEMES = ("single", "loop_over_sa")
FROM_EVIDENCE = "auto"  # as `group_by`


def named_groups(settings: Settings) -> list[str]:
    """The attributes that `group_by` names."""
    return [] if settings.get("group_by") == FROM_EVIDENCE else as_list(settings.get("group_by"))


def resolve_metric(settings: Settings, metrics: Sequence[str], whose: str) -> None:
    if settings.setdefault("metric", metrics[0]) not in metrics:
        raise InputError(f"analysis.metric: with {whose}, choose from {listing(metrics)}.")


def resolve_permutations(settings: Settings, only_way: str = "") -> None:
    """`only_way` says what moves, for a method that has no choice of that."""
    permutations = settings.pop("permutations", 0)
    permutations = permutations if isinstance(permutations, dict) else {"n": permutations}
    if permutations["n"]:
        settings["permutations"] = permutations
    if only_way and permutations.keys() - {"n"}:
        raise InputError(f"analysis.permutations: give just a number, since {only_way}.")


def resolve_inference(settings: Settings) -> None:
    resolve_permutations(settings)
    if "holdout" not in settings and settings.pop("confirm"):
        raise InputError('analysis: there is nothing to confirm on. Set "holdout" before exploring.')


def resolve_scheme(settings: Settings) -> None:
    rules = section_schema("analysis")["properties"]
    if "xval_type" not in settings:
        raise InputError(f"analysis.xval_type: is missing. Choose from: {listing(rules['xval_type']['enum'])}.")
    scheme = settings["xval_type"]
    at_random = scheme in RANDOM_SPLIT_SCHEMES
    crosses = scheme == "cross_decode"
    uses = {"train_val_test": at_random, "validation": not at_random, "folds": scheme == "kfold"}
    for key, used in (uses | dict.fromkeys(("train_on", "test_on", "both_directions"), crosses)).items():
        if used and key not in settings and "default" not in rules[key]:
            raise InputError(f'analysis: "{scheme}" needs "{key}", a selection such as {{"task": "imagery"}}.')
        if not used and key in settings:
            if settings[key] != rules[key].get("default"):
                raise InputError(
                    f'analysis.{key}: has no effect with xval_type "{scheme}". Remove it, or change xval_type.'
                )
            del settings[key]
    if scheme == "loop_over_sa" and "loop_over" not in settings:
        raise InputError('analysis: "loop_over_sa" needs "loop_over", the attribute to loop over.')
    if scheme == "leave_one_group_out" and not named_groups(settings):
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
