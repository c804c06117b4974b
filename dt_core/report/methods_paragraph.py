"""The sentences of a methods paragraph that every method shares."""

from collections.abc import Iterator
from pathlib import Path

from dt_core.data.windows import Windows
from dt_core.errors import counted
from dt_core.job.schema import Settings
from dt_core.outputs.report_data import ReportData, is_group
from dt_core.outputs.wording import Citations, Reference, in_words, series
from dt_core.spaces.base import space_of
from dt_core.stats.scoring import metric_name
from dt_core.steps.preparing import PREPARE_STEPS

ALLEFELD_2016 = Reference(
    "Allefeld et al. 2016",
    "Valid population inference for information-based imaging: from the second-level t-test to prevalence inference. "
    "NeuroImage 141, 378–392.",
)
GRAMFORT_2013 = Reference(
    "Gramfort et al. 2013", "MEG and EEG data analysis with MNE-Python. Frontiers in Neuroscience 7, 267."
)
KUNTZELMAN_2021 = Reference(
    "Kuntzelman et al. 2021",
    "Deep-learning-based multivariate pattern analysis (dMVPA): a tutorial and a toolbox. Frontiers in Human "
    "Neuroscience 15, 638052.",
)
SMITH_2009 = Reference(
    "Smith & Nichols 2009",
    "Threshold-free cluster enhancement: addressing problems of smoothing, threshold dependence and localisation in "
    "cluster inference. NeuroImage 44, 83–98.",
)
WINKLER_2014 = Reference(
    "Winkler et al. 2014", "Permutation inference for the general linear model. NeuroImage 92, 381–397."
)
MARIS_2007 = Reference(
    "Maris & Oostenveld 2007",
    "Nonparametric statistical testing of EEG- and MEG-data. Journal of Neuroscience Methods 164, 177–190.",
)
NADEAU_2003 = Reference("Nadeau & Bengio 2003", "Inference for the generalization error. Machine Learning 52, 239–281.")
PHIPSON_2010 = Reference(
    "Phipson & Smyth 2010",
    "Permutation p-values should never be zero. Statistical Applications in Genetics and Molecular Biology 9, 39.",
)


def about_data(data: ReportData, cite: Citations) -> Iterator[str]:
    toolbox, section = f"delineate-toolbox {data.facts.version}".strip(), data.job["data"]
    yield f"Data were analysed with {toolbox}, a successor to DeLINEATE ({cite(KUNTZELMAN_2021)})."
    for name, own in section.get("inputs", {}).items():
        yield from (f"For {name}: {sentence}" for sentence in _about_section(own, cite))
    if "inputs" in section:
        lacking = "given its training mean" if section.get("missing") == "fill" else "not decoded"
        yield (
            f"The inputs {series(list(section['inputs']))} were matched by "
            f"{in_words(section.get('on', 'their order'))}, "
            f"and any sample that lacked one was {lacking}."
        )
    yield from _about_section(section, cite)


def _about_section(section: Settings, cite: Citations) -> Iterator[str]:
    params = section["loader_params"] if isinstance(section.get("loader_params"), dict) else {}
    if section.get("loader") in ("mne", "bids") and (phrases := list(_recording_phrases(params))):
        yield f"With MNE-Python ({cite(GRAMFORT_2013)}), recordings were {series(phrases)}."
    if phrases := [PREPARE_STEPS.unchecked(step).phrase() for step in section.get("prepare", ())]:
        yield f"They were {series(phrases)}."
    if confounds := params.get("confounds"):
        yield f"Each run's confounds ({_confounds_in_words(confounds)}) were regressed out."
    if "select" in section:
        yield f"Samples were selected by their attributes ({in_words(section['select'])})."


def _recording_phrases(params: Settings) -> Iterator[str]:
    """In the order in which the loader works."""
    if params.get("interpolate"):
        yield "mended by interpolating bad channels"
    if reference := params.get("reference"):
        yield f"referenced to {'their average' if str(reference).casefold() == 'average' else in_words(reference)}"
    if params.get("notch"):
        yield f"notch-filtered at {in_words(params['notch'])} Hz"
    low, high = params.get("filter") or (None, None)
    if low or high:
        yield (
            "filtered to "
            f"{f'between {low} and {high}' if low and high else f'above {low}' if low else f'below {high}'} Hz"
        )
    if params.get("windows"):
        windows = Windows.of(params["windows"])
        yield f"cut into windows of {windows.seconds:g} s, one every {windows.step:g} s"
    elif {"tmin", "tmax"} <= params.keys():
        yield f"cut into epochs from {params['tmin']} to {params['tmax']} s"
    if params.get("reject"):
        yield f"cleared of epochs that exceeded a peak-to-peak limit ({in_words(params['reject'])}, in volts or tesla)"


def _confounds_in_words(confounds: str | dict[str, object]) -> str:
    if isinstance(confounds, dict) and (named := {key: value for key, value in confounds.items() if key != "path"}):
        return in_words(named)
    name = Path(str(confounds["path"] if isinstance(confounds, dict) else confounds)).name
    return "the six parameters of head motion" if name == "motion" else name


def about_splits(data: ReportData, cite: Citations) -> Iterator[str]:
    settings = data.settings
    if space := space_of(settings):
        yield f"This was done {space.phrase(cite)}."
    if "holdout" in settings and not settings.get("confirm"):
        yield f"A holdout ({in_words(settings['holdout'])}) was set aside and not used."
    if contrasts := settings.get("contrasts"):
        sets = "pair of classes" if contrasts == "pairwise" else f"set of classes ({in_words(contrasts)})"
        method = "Bonferroni's" if space else "Holm's"
        correction = f"p-values were corrected by {method} method" if "p_holm" in data.scores else "with no correction"
        yield f"Each {sets} was analysed separately, and {correction}."
    within = f" within each {settings['loop_over']}" if "loop_over" in settings else ""
    repeats = f", repeated {settings['nits']} times" if settings.get("nits", 1) > 1 else ""
    yield f"Performance was measured as {metric_name(data.metric)}{within}, {_scheme(data)}{repeats}."
    if "test_on_new" in settings:
        yield f"No value of {settings['test_on_new']} was both trained and tested on."
    if data.facts.findings:
        yield "The design was checked against the data's residuals, with this outcome."
        yield from data.facts.findings


def _scheme(data: ReportData) -> str:
    settings = data.settings
    groups, kind = data.grouped_by, settings["xval_type"]
    if settings.get("confirm"):
        use = "had been tested on before" if data.facts.holdout_look > 1 else "exploration had not used"
        return f"on a holdout ({in_words(settings['holdout'])}) that {use}"
    if kind == "leave_one_group_out":
        return f"by leaving out one {groups} at a time"
    if kind == "cross_decode":
        scheme = f"by training on {in_words(settings['train_on'])} and testing on {in_words(settings['test_on'])}"
        if settings.get("both_directions"):
            scheme += ", and the reverse"
        return f"{scheme}, leaving out one {groups} at a time" if groups else scheme
    if kind == "kfold":
        scheme = f"by {min(settings['folds'], data.facts.folds or settings['folds'])}-fold cross-validation"
    else:
        shares = "/".join(f"{share:g}" for share in settings["train_val_test"])
        unused = "" if "backend_options" in settings else " (unused)"
        how = "contiguous" if data.facts.contiguous else "random"
        scheme = f"on a {how} {shares}% split for training, validation{unused} and test"
    return f"{scheme}, with no {groups} divided" if groups else scheme


def group_test(data: ReportData) -> str:
    """What gave the group's p. Before the group table had that column, it was always sign flips."""
    if not data.shares_training or "p" not in data["group"]:
        return "sign-flip test"
    return "permutation test of the mean" if "permutations" in data.settings else "corrected t-test"


def about_tests(data: ReportData, cite: Citations) -> Iterator[str]:
    settings, facts, space = data.settings, data.facts, space_of(data.settings)
    if "permutations" in settings:
        count = counted(facts.permutations or settings["permutations"]["n"], "permutation")
        moved = f", with {facts.permuted}" if facts.permuted else ""
        corrected = ", corrected over the map by the maximum statistic" if space else ""
        yield f"The whole analysis was rerun under {count}{moved} ({cite(PHIPSON_2010)}){corrected}."
    yield from (about_group_map if space and settings.get("group_test") else about_group_scores)(data, cite)


def about_group_scores(data: ReportData, cite: Citations) -> Iterator[str]:
    if not (is_group(data.headline) & data.headline["p"].notna()).any():
        return
    has_bound = "permutations" in data.settings and not data.shares_training
    prevalence = f", and their prevalence was bounded ({cite(ALLEFELD_2016)})" if has_bound else ""
    units = data.units(data.headline["n"].max())
    yield f"Scores were tested across {units} by a one-sided {group_test(data)}{prevalence}."
    if group_test(data) == "corrected t-test":
        yield f"Its variance was corrected for shared training data ({cite(NADEAU_2003)})."


def about_group_map(data: ReportData, cite: Citations) -> Iterator[str]:
    space, test = space_of(data.settings), data.settings.get("group_test")
    if not (space and test and (is_group(data.headline) & data.headline["p"].notna()).any()):
        return
    smoothed = f", after smoothing by {test['smooth_mm']:g} mm," if test["smooth_mm"] else ""
    method = "max_t" if space.column else test.get("method", "cluster")
    sides, count = "two" if "test" in test else "one", f"up to {test['permutations']:,}"
    statistic = {
        "cluster": f"cluster mass, with clusters formed at {sides}-sided p < {test['cluster_p']:g}",
        "tfce": "the largest threshold-free cluster enhancement of t, with E = 0.5 and H = 2",
        "max_t": "the maximum t",
    }[method]
    how = f"by {count} sign flips of"
    if "test" in test:
        how = f"for an effect of {test['test']} in either direction, by {count} permutations of"
    source = cite(SMITH_2009 if method == "tfce" else MARIS_2007)
    yield f"Group maps{smoothed} were tested {how} {statistic} ({source})."
    if test.get("covariates"):
        yield f"The test was adjusted for {in_words(test['covariates'])} ({cite(WINKLER_2014)})."
    if test.get("min_coverage", 1) < 1:
        yield f"A place was tested if at least {test['min_coverage']:.0%} of the maps had it."
    if group_test(data) != "sign-flip test" and "test" not in test:
        yield f"The observed t was corrected for shared training data ({cite(NADEAU_2003)})."
