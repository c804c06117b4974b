"""A methods paragraph, written from the resolved job, and the papers that it cites."""

from collections.abc import Iterator
from dataclasses import replace

from dt_core.errors import counted, listing
from dt_core.job.schema import Settings
from dt_core.names import as_list
from dt_core.report.findings import METRIC_NAMES, Findings, in_words, is_group
from dt_core.report.verdict import model_name

REFERENCES = {
    "Adebayo et al. 2018": "Sanity checks for saliency maps. Advances in Neural Information Processing Systems 31.",
    "Allefeld et al. 2016": (
        "Valid population inference for information-based imaging: from the second-level "
        "t-test to prevalence inference. NeuroImage 141, 378–392."
    ),
    "Haufe et al. 2014": (
        "On the interpretation of weight vectors of linear models in multivariate neuroimaging. NeuroImage 87, 96–110."
    ),
    "King & Dehaene 2014": (
        "Characterizing the dynamics of mental representations: the temporal generalization "
        "method. Trends in Cognitive Sciences 18, 203–210."
    ),
    "Kriegeskorte et al. 2006": "Information-based functional brain mapping. PNAS 103, 3863–3868.",
    "Krishnapuram et al. 2005": (
        "Sparse multinomial logistic regression: fast algorithms and generalization bounds. IEEE TPAMI 27, 957–968."
    ),
    "Kuntzelman et al. 2021": (
        "Deep-learning-based multivariate pattern analysis (dMVPA): a tutorial and a "
        "toolbox. Frontiers in Human Neuroscience 15, 638052."
    ),
    "Lawhern et al. 2018": (
        "EEGNet: a compact convolutional neural network for EEG-based brain–computer "
        "interfaces. Journal of Neural Engineering 15, 056013."
    ),
    "Maris & Oostenveld 2007": (
        "Nonparametric statistical testing of EEG- and MEG-data. Journal of Neuroscience Methods 164, 177–190."
    ),
    "Phipson & Smyth 2010": (
        "Permutation p-values should never be zero. Statistical Applications in Genetics and Molecular Biology 9, 39."
    ),
    "Schirrmeister et al. 2017": (
        "Deep learning with convolutional neural networks for EEG decoding and "
        "visualization. Human Brain Mapping 38, 5391–5420."
    ),
    "Shain & Schuler 2021": (
        "Continuous-time deconvolutional regression for psycholinguistic modeling. Cognition 215, 104735."
    ),
    "Snoek et al. 2019": (
        "How to control for confounds in decoding analyses of neuroimaging data. NeuroImage 184, 741–760."
    ),
    "Williams et al. 2020": (
        "Paired trial classification: a novel deep learning technique for MVPA. Frontiers in Neuroscience 14, 417."
    ),
}
_MODELS = {
    "SVM": "a support vector machine",
    "LinearSVM": "a linear support vector machine with squared hinge loss",
    "SMLR": "sparse multinomial logistic regression (Krishnapuram et al. 2005)",
    "LDA": "linear discriminant analysis",
    "logistic": "logistic regression",
    "ridge": "a ridge-penalised linear model",
    "GNB": "Gaussian naive Bayes",
    "correlation": "correlation with each class's mean",
    "EEGNet": "EEGNet (Lawhern et al. 2018)",
    "ShallowConvNet": "ShallowConvNet (Schirrmeister et al. 2017)",
}
_PREPARED = {
    "detrend": "linearly detrended within each {within}",
    "zscore": "z-scored within each {within}",
    "demean": "centred within each {within}",
    "shift": "shifted by {seconds} s for the haemodynamic lag",
    "crop": "cropped to the times from {tmin} to {tmax}",
    "resample": "resampled to {hz} Hz",
    "average": "averaged by {by}",
}
_STEPS = {
    "impute": "imputing missing values by their mean",
    "remove_confounds": "regressing out {attributes} (Snoek et al. 2019)",
    "region_means": "averaging within regions",
    "select_features": "selecting features by F test ({amount})",
    "pca": "principal component analysis ({amount})",
}
_SCALINGS = {
    "standardize": "standardising",
    "mean_center": "centring",
    "percentile": "dividing by a percentile",
    "map_range": "mapping to a range",
}
_MAPS = {
    "searchlight": "in a sphere of radius {radius_mm} mm around each voxel (Kriegeskorte et al. 2006)",
    "regions": "in each region",
    "channels": "at each channel",
    "time": "at each time",
    "time_generalization": "at each time, and each model was tested at all times (King & Dehaene 2014)",
}


def methods(findings: Findings) -> tuple[str, list[str]]:
    version = "".join(f" {each}" for each in findings.facts("delineate-toolbox"))
    sentences = [
        f"Data were analysed with delineate-toolbox{version}, a successor to DeLINEATE (Kuntzelman et al. 2021)."
    ]
    findings = replace(findings, job=findings.job_as_run)
    for part in (_data, _model, _splits, _fitting, _tests):
        sentences += part(findings)
    text = " ".join(sentences)
    return text, [f"{key}. {rest}" for key, rest in REFERENCES.items() if key in text]


def _filled(template: str, step: Settings) -> str:
    usual = {"within": "run", "tmin": "the start", "tmax": "the end", "amount": in_words(step)}
    return template.format_map(
        usual | {key: in_words(value) + " s" * (key in ("tmin", "tmax")) for key, value in step.items()}
    )


def _series(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _data(findings: Findings) -> Iterator[str]:
    data = findings.job["data"]
    if steps := [
        _filled(_PREPARED[step["step"]], step) for step in data.get("prepare", ()) if step["step"] in _PREPARED
    ]:
        yield f"They were {_series(steps)}."
    if "select" in data:
        yield f"Samples were selected by their attributes ({in_words(data['select'])})."


def _model(findings: Findings) -> Iterator[str]:
    model, settings, name = findings.job["model"], findings.settings, model_name(findings.job)
    if "formula" in model:
        yield (
            f"A continuous-time deconvolutional regression (Shain & Schuler 2021) "
            f"with {model['distribution']} errors was "
            f"fitted by penalised maximum likelihood, with the formula {model['formula']}."
        )
        return
    params: Settings = next((model[role]["params"] for role in model.keys() & {"classifier", "regressor"}), {})
    layers = listing((layer["layer_type"] for layer in model.get("layers", ())), 40) if "layers" in model else ""
    details = in_words(params) or (layers and f"layers: {layers}")
    target = settings.get("classify_over") or settings["regress_over"]
    yield f"The attribute {target} was predicted with {_MODELS.get(name, name)}{f' ({details})' * bool(details)}."
    if model.get("paired"):
        yield (
            "It learnt whether two trials were of one class, and classified by similarity (after Williams et al. 2020)."
        )
    if options := settings.get("backend_options"):
        monitor = options["monitor"].replace("val_", "validation ")
        stops = options["patience"] is not None and (not monitor.startswith("val") or settings.get("validation") != 0)
        stopping = f", stopping after {options['patience']} without a gain in {monitor}" * stops
        optimizer = model["compile_options"]["optimizer"] + (
            f" ({own})" if (own := in_words(model["compile_options"]["optimizer_options"])) else ""
        )
        yield (
            f"It was trained in Keras with {optimizer}, in batches of {options['batch_size']} "
            f"for up to {options['epochs']} epochs{stopping}."
        )
        if options["augment"]:
            yield f"Training batches were augmented ({in_words(options['augment'])})."
    if transfer := settings.get("transfer"):
        source = (
            f"pretrained on every other {settings['loop_over']}"
            if transfer["from"] == "other_loops"
            else "from a saved model"
        )
        yield (
            f"Each fit started from weights {source} ({in_words({k: v for k, v in transfer.items() if k != 'from'})})."
        )
    if spec := settings.get("map"):
        yield (
            f"This was done {_filled(_MAPS[spec['type']], spec)}"
            + f", in windows of {spec.get('window')} s" * ("window" in spec)
            + "."
        )


def _splits(findings: Findings) -> Iterator[str]:
    settings = findings.settings
    groups, kind = " and ".join(as_list(settings.get("group_by"))), settings["xval_type"]
    if "holdout" in settings and not settings.get("confirm"):
        yield f"A holdout ({in_words(settings['holdout'])}) was set aside and not used."
    if contrasts := settings.get("contrasts"):
        sets = "pair of classes" if contrasts == "pairwise" else f"set of classes ({in_words(contrasts)})"
        yield f"Each {sets} was analysed separately, with no correction between them."
    if settings.get("confirm"):
        use = "had been tested on before" if findings.is_second_look else "exploration had not used"
        scheme = f"on a holdout ({in_words(settings['holdout'])}) that {use}"
    elif kind == "leave_one_group_out":
        scheme = f"by leaving out one {groups} at a time"
    elif kind == "cross_decode":
        scheme = f"by training on {in_words(settings['train_on'])} and testing on {in_words(settings['test_on'])}"
        scheme += ", and the reverse" if settings.get("both_directions") else ""
        scheme += f", leaving out one {groups} at a time" if groups else ""
    else:
        shares = "/".join(f"{share:g}" for share in settings.get("train_val_test", ()))
        unused = "" if "backend_options" in settings else " (unused)"
        at_random = f"on a random {shares}% split for training, validation{unused} and test"
        scheme = f"by {settings['folds']}-fold cross-validation" if kind == "kfold" else at_random
        scheme += f", with no {groups} divided" * bool(groups)
    within = f" within each {settings.get('loop_over')}" * ("loop_over" in settings)
    repeats = f", repeated {settings['nits']} times" * (settings["nits"] > 1)
    yield f"Performance was measured as {METRIC_NAMES[findings.metric]}{within}, {scheme}{repeats}."


def _fitting(findings: Findings) -> Iterator[str]:
    settings = findings.settings
    steps = [_filled(_STEPS[step["step"]], step) for step in settings.get("steps", ()) if step["step"] in _STEPS]
    if scaling := _SCALINGS.get(settings.get("scaling_method", "")):
        steps.append(f"{scaling} (per {settings['scaling_per'].replace('_', ' ')})")
    if steps:
        yield f"Only training samples were used for {_series(steps)}."
    for step in (step for step in settings.get("steps", ()) if step["step"] == "pseudo_trials"):
        yield f"Trials of a class were averaged in sets of {step['size']}, separately on each side of a split."
    if balance := {"weights": "weighting", "undersample": "undersampling"}.get(settings.get("balance", "")):
        yield f"Any difference in class size was offset in training by {balance}."
    if choices := {path.rpartition(".")[2]: values for path, values in settings.get("tune", {}).items()}:
        yield f"Settings were chosen by cross-validation within each training set ({in_words(choices)})."


def _tests(findings: Findings) -> Iterator[str]:
    settings, across = findings.settings, is_group(findings.headline) & findings.headline["p"].notna()
    if "permutations" in settings:
        moved = "".join(f", with {each.partition(': ')[2]}" for each in findings.facts("loop_0_permutations"))
        corrected = ", corrected over the map by the maximum statistic" * ("map" in settings)
        count = next(
            (each.partition(":")[0] for each in findings.facts("loop_0_permutations")), settings["permutations"]["n"]
        )
        yield (
            f"The whole analysis was rerun under {counted(count, 'permutation')}{moved} "
            f"(Phipson & Smyth 2010){corrected}."
        )
    if across.any() and (test := settings.get("group_test")):
        smoothed = f", after smoothing by {test['smooth_mm']:g} mm," * bool(test["smooth_mm"])
        by_name = settings["map"]["type"] in ("regions", "channels")
        statistic = (
            "the maximum t" if by_name else f"cluster mass, with clusters formed at one-sided p < {test['cluster_p']:g}"
        )
        yield (
            f"Group maps{smoothed} were tested by up to {test['permutations']:,} sign "
            f"flips of {statistic} (Maris & Oostenveld 2007)."
        )
    elif across.any():
        prevalence = ", and their prevalence was bounded (Allefeld et al. 2016)" * ("permutations" in settings)
        yield (
            f"Scores were tested across {findings.units(findings.headline['n'].max())} "
            f"by a one-sided sign-flip test{prevalence}."
        )
    if settings.get("ablate"):
        yield (
            f"Each of {_series(settings['ablate'])} was tested by refitting without "
            f"it, and swapping the two models' held-out "
            "log-likelihoods over whole groups, with Holm's correction."
        )
    if len(findings["patterns"]):
        yield "Weights were turned into activation patterns (Haufe et al. 2014)."
    if "saliency" in settings:
        method = settings["saliency"]["method"].replace("_x_", " × ").replace("_", " ")
        yield (
            f"Saliency ({method}) was computed on test samples, beside random weights "
            f"and shuffled labels (Adebayo et al. 2018)."
        )
