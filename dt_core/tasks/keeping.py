"""Tasks that keep more of a model than its predictions: its file, its saliency, its layers' outputs."""

import hashlib
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dt_core.learner import Examples
from dt_core.planning.plan import Plan
from dt_core.saved.model import SavedModel, magnitude_of
from dt_core.tasks.fits import FitRecord, FitTask, Task
from dt_core.tasks.workload import Fit, Workload


@dataclass(frozen=True, eq=False)
class ModelRecord:
    loop: int
    archive: np.ndarray  # the saved file, as bytes
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class KeptFit(FitRecord):
    """What was not asked for is empty."""

    archive: np.ndarray
    saliency: np.ndarray  # summed over test samples: the map and its three checks × classes × features
    activations: np.ndarray  # test samples × every layer's outputs, side by side
    widths: list[int]  # of those layers


@dataclass(frozen=True)
class ModelTask:
    record: ClassVar[type] = ModelRecord
    loop: int

    @property
    def name(self) -> str:
        return f"model-{self.loop}"

    def run(self, workload: Workload) -> ModelRecord:
        fit = workload.refit()
        return ModelRecord(self.loop, _file_of(workload, fit), list(fit.fitted.warnings))


@dataclass(frozen=True)
class KeptFitTask(FitTask):
    record: ClassVar[type] = KeptFit
    saves: bool
    inspection: str  # a digest of what is looked at, if anything

    @property
    def name(self) -> str:
        return f"{super().name}{'-model' * self.saves}-{self.inspection}"

    def run(self, workload: Workload) -> KeptFit:
        fit, record = self.fit_and_record(workload)
        settings, network = workload.plan.settings if self.inspection else {}, fit.fitted
        saliency, layers = np.empty(0), [np.empty((len(record.rows), 0), np.float32)]
        if self.inspection:
            from dt_core.neural.network import FittedNetwork
            from dt_core.neural.saliency import activations, saliency_sums

            assert isinstance(network, FittedNetwork)
            test = Examples(fit.prepared.rows.test, record.true)
            if "saliency" in settings and len(test.rows):
                saliency = saliency_sums(network, fit.lesson, test, settings["saliency"])
            if "activations" in settings and len(test.rows):
                layers = activations(network, fit.lesson, test.rows, settings["activations"])
        file = _file_of(workload, fit) if self.saves else np.empty(0, np.uint8)
        kept: dict[str, Any] = {"saliency": saliency, "activations": np.hstack(layers), "archive": file}
        return KeptFit(**vars(record), **kept, widths=[layer.shape[1] for layer in layers])


def keeping(plan: Plan, task: Task, *, saves: bool) -> Task:
    """The task, or one that keeps what the job asks for. Only the first iteration is inspected."""
    if not isinstance(task, FitTask):
        return task
    asked = {key: plan.settings[key] for key in ("saliency", "activations") if key in plan.settings}
    inspection = hashlib.sha256(repr(asked).encode()).hexdigest()[:8] if asked and not task.iteration else ""
    return KeptFitTask(task.loop, task.iteration, task.fold, saves, inspection) if saves or inspection else task


def _file_of(workload: Workload, fit: Fit) -> np.ndarray:
    loop, model = workload.loop, fit.fitted.standalone(fit.lesson.fold)
    saved = SavedModel(
        model=model,
        classes=loop.design.classes,
        layout=loop.part.layout,
        transforms=fit.prepared.transforms,
        confound_levels=loop.confound_levels,
        job=workload.plan.job,
        seen=workload.seen(fit.split),
        magnitude=magnitude_of(workload.matrix),
    )
    return np.frombuffer(saved.as_bytes(), np.uint8)
