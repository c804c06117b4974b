"""Tasks that keep more of a model than its predictions: its file, its saliency, its layers' outputs."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from dt_core.job.schema import Settings
from dt_core.methods.decoding.cross_validation import CrossValidation, Fit
from dt_core.methods.decoding.saved_model import SavedModel, magnitude_of
from dt_core.methods.decoding.tasks import FitRecord, FitTask
from dt_core.models.estimator import Examples
from dt_core.planning.task import Task


@dataclass(frozen=True, eq=False)
class ModelRecord:
    loop: int
    archive: np.ndarray  # the saved file, as bytes
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class InspectedFit(FitRecord):
    """What was not asked for is empty."""

    archive: np.ndarray
    saliency: np.ndarray  # summed over test samples: the map and its three checks × classes × features
    activations: np.ndarray  # test samples × every layer's outputs, side by side
    widths: list[int]  # of those layers


_nothing = partial(np.empty, (0, 0))


@dataclass(frozen=True, eq=False)
class AppraisedFit(InspectedFit):
    """With what the steps that train a network say of themselves."""

    coded: np.ndarray = field(default_factory=_nothing)  # the test samples that have
    codes: np.ndarray = field(default_factory=_nothing)
    errors: np.ndarray = field(default_factory=_nothing)  # of the autoencoder, and of PCA
    synthesis: np.ndarray = field(
        default_factory=_nothing
    )  # how many, how well they are told apart, and how near they lie
    examples: np.ndarray = field(
        default_factory=_nothing
    )  # a row for each: is it synthetic, its class, two components, some features


@dataclass(frozen=True, eq=False)
class AloneFit(FitRecord):
    input: str


@dataclass(frozen=True)
class ModelTask(Task):
    kind, record = "model", ModelRecord

    def run(self, cv: CrossValidation) -> ModelRecord:
        fit = cv.refit()
        return ModelRecord(self.loop, _file_of(cv, fit), list(fit.fitted.warnings))


@dataclass(frozen=True)
class InspectedFitTask(FitTask):
    kind = "fit"
    record: ClassVar[type] = InspectedFit
    model: bool  # whether it is saved
    inspection: str  # a digest of what is looked at, if anything

    def run(self, cv: CrossValidation) -> InspectedFit:
        return self.inspect(cv, *self.fit_and_record(cv))

    def inspect(self, cv: CrossValidation, fit: Fit, record: FitRecord) -> InspectedFit:
        settings, network = cv.decoder.settings if self.inspection else {}, fit.fitted
        saliency, layers = np.empty(0), [np.empty((len(record.rows), 0), np.float32)]
        if self.inspection:
            from dt_core.models.neural.network import FittedNetwork
            from dt_core.models.neural.saliency import activations, saliency_sums

            assert isinstance(network, FittedNetwork)
            test = Examples(fit.prepared.rows.test, record.true)
            if "saliency" in settings and len(test.rows):
                saliency = saliency_sums(network, fit.data, test, settings["saliency"])
            if "activations" in settings and len(test.rows):
                layers = activations(network, fit.data, test.rows, settings["activations"])
        file = _file_of(cv, fit) if self.model else np.empty(0, np.uint8)
        kept: dict[str, Any] = {"saliency": saliency, "activations": np.hstack(layers), "archive": file}
        return InspectedFit(**vars(record), **kept, widths=[layer.shape[1] for layer in layers])


@dataclass(frozen=True)
class AppraisedFitTask(InspectedFitTask):
    kind, record = "appraised", AppraisedFit

    def run(self, cv: CrossValidation) -> AppraisedFit:
        fit, record = self.fit_and_record(cv)
        found: dict[str, Any] = {
            key: values for appraise in fit.prepared.appraisals for key, values in appraise().items()
        }
        return AppraisedFit(**vars(self.inspect(cv, fit, record)), **found)


@dataclass(frozen=True)
class AloneTask(Task):
    """A fit to one input, with the same steps, model and seed."""

    kind, record = "alone", AloneFit
    iteration: int
    fold: int
    input: int

    def run(self, cv: CrossValidation) -> AloneFit:
        name = list(cv.loop.part.layout.inputs)[self.input]
        pipelines = {repr(own.choice): own for own in (each.of_one_input(name) for each in cv.decoder.pipelines)}
        alone = CrossValidation(
            replace(cv.decoder, pipelines=list(pipelines.values())), cv.loop, cv.matrix, cv.cancelled
        )
        return AloneFit(**vars(FitTask(self.loop, self.iteration, self.fold).run(alone)), input=name)


def inspected(task: FitTask, settings: Settings, *, saves: bool, appraises: bool) -> FitTask:
    """The task, or one that keeps what the job asks for. Only the first iteration is inspected."""
    asked = {key: settings[key] for key in ("saliency", "activations") if key in settings}
    inspection = hashlib.sha256(repr(asked).encode()).hexdigest()[:8] if asked and not task.iteration else ""
    if appraises and not task.iteration:
        return AppraisedFitTask(task.loop, task.iteration, task.fold, saves, inspection)
    return InspectedFitTask(task.loop, task.iteration, task.fold, saves, inspection) if saves or inspection else task


def _file_of(cv: CrossValidation, fit: Fit) -> np.ndarray:
    loop, model = cv.loop, fit.fitted.standalone(fit.data.fold)
    saved = SavedModel(
        model=model,
        target=loop.design.target,
        layout=loop.part.layout,
        transforms=fit.prepared.transforms,
        confound_levels=loop.confound_levels if any(own.reads_confounds for own in fit.prepared.transforms) else {},
        job=cv.decoder.job,
        seen=cv.seen(fit.split),
        magnitude=magnitude_of(cv.matrix),
        magnitudes=[magnitude_of(cv.matrix[:, columns]) for columns, _ in loop.part.layout.inputs.values()],
        model_layout=getattr(fit.fitted, "layout", None) if not cv.decoder.estimator.is_network else None,
    )
    return np.frombuffer(saved.as_bytes(), np.uint8)
