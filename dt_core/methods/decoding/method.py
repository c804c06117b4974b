"""Decoding: a model learns a target from some samples' patterns, and is scored on others."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from dt_core.execution.store import Store
from dt_core.job.schema import Settings
from dt_core.methods.base import AnalysisSpec, Method
from dt_core.methods.decoding import planning
from dt_core.methods.decoding.maps.result import DecodingMapResult
from dt_core.methods.decoding.plan import DecodingPlan
from dt_core.methods.decoding.report import DecodingReport
from dt_core.methods.decoding.result import DecodingResult
from dt_core.methods.decoding.saved_model import SavedModel, load_saved_model
from dt_core.methods.decoding.subanalysis import DecodingSubAnalysis
from dt_core.methods.decoding.transfer import find_saved_models
from dt_core.methods.decoding.version_1 import upgrade_store
from dt_core.models.architectures import ARCHITECTURES
from dt_core.models.classic.catalogue import CATALOGUE
from dt_core.outputs.output import Output
from dt_core.outputs.tsv import write_tsv
from dt_core.results.outputs import loop_output, table_output, write_model
from dt_core.spaces.features import write_volumes
from dt_core.steps.fitted import FITTED_STEPS

_READ_BY_MATLAB = ("scores", "labels")  # dlmread takes NaN, but not NA


class Decoding(Method[DecodingPlan]):
    name, version, report_type = "decoding", 1, DecodingReport
    after_training = ("group_test", "saliency", "activations")

    def resolve(self, spec: AnalysisSpec) -> Settings:
        return planning.resolve(spec)

    def plan(self, spec: AnalysisSpec, settings: Settings) -> DecodingPlan:
        return planning.make_plan(spec, settings)

    def result(self, spec: AnalysisSpec, plan: DecodingPlan, records: list[Any]) -> DecodingResult:
        inputs = spec.inputs()
        if saved := find_saved_models(plan.settings, spec.data.find):
            inputs += [match.path for match in saved.matches]
        return (DecodingMapResult if plan.space else DecodingResult)(plan, records, inputs)

    def outputs(self, plan: DecodingPlan, types: Collection[str]) -> Iterator[Output]:
        """Saliency and activations are written whenever the analysis has them."""
        types = list(dict.fromkeys([*types, "saliency", "saliency_checks"]))
        tables = [name for name in types if name in plan.tables]
        yield from super().outputs(plan, [name for name in types if name not in _READ_BY_MATLAB])
        yield from (table_output(name, "NaN") for name in tables if name in _READ_BY_MATLAB)
        suffix = "keras" if plan.layers else "skops"
        for loop in plan.loops:
            for name in ("patterns", "saliency"):
                if name in tables and loop.part.layout.axes.grid and find_spec("nibabel"):
                    yield loop_output(plan, loop, f"{name}.nii.gz", partial(_write_features, name, loop.without_data()))
            if "trained_model" in types:
                yield loop_output(plan, loop, f"trained_model.{suffix}", partial(write_model, (loop.index,)))
            for iteration, fold in loop.fits if "fold_models" in types else ():
                ending = f"iteration-{iteration}_fold-{fold}_model.{suffix}"
                yield loop_output(plan, loop, ending, partial(write_model, (loop.index, iteration, fold)))
        for layer in plan.settings.get("activations", ()):
            yield Output(("activations", f"{layer}.tsv"), partial(_write_activations, layer))

    def load_model(self, path: Path, description: Settings, code: Iterable[str | Path]) -> SavedModel:
        return load_saved_model(path, description, code)

    def choices(self) -> dict[str, Any]:
        classic = {f"{role}_type": list(entries) for role, entries in CATALOGUE.items()}
        return classic | {"architecture": list(ARCHITECTURES), "steps": FITTED_STEPS}

    def identity(self, plan: DecodingPlan) -> Settings:
        identity = super().identity(plan)
        identity["analysis"].get("backend_options", {}).pop("verbose", None)
        if any(loop.confound_levels for loop in plan.loops):
            identity["confounds"] = [loop.confound_levels for loop in plan.loops]
        return identity

    def upgrade_store(self, plan: DecodingPlan, store: Store) -> None:
        upgrade_store(plan, store)


def _write_features(name: str, loop: DecodingSubAnalysis, result: DecodingResult, path: Path) -> None:
    layout = loop.part.layout
    values = result.pattern_records[loop.index].patterns if name == "patterns" else result.saliency_of(loop.index)
    write_volumes(path, values, layout.columns(np.asarray(layout.axes.voxels).T).T, layout.axes)


def _write_activations(layer: str, result: DecodingResult, path: Path) -> None:
    write_tsv(path, result.activations[layer])


METHOD = Decoding()
