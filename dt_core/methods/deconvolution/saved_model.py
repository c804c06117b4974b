"""A fitted CDR model as a zip archive with one member, delineate.json."""

import io
import json
import zipfile
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.dataset import column
from dt_core.errors import InputError
from dt_core.job.schema import Settings
from dt_core.methods.deconvolution.basis import Basis
from dt_core.methods.deconvolution.columns import Encoder, has_column
from dt_core.methods.deconvolution.inputs import Inputs
from dt_core.methods.deconvolution.model import Fitted, Training, structures_for
from dt_core.methods.deconvolution.solver import Estimate
from dt_core.methods.deconvolution.spec import DeconvolutionSpec
from dt_core.methods.deconvolution.timeline import Timeline
from dt_core.methods.deconvolution.warnings import require_same_pace
from dt_core.models.archive import DESCRIPTION, FORMAT_VERSION


def model_archive(training: Training, job: Settings) -> bytes:
    basis, fitted = training.design.rows.basis, training.whole
    description = {
        "format_version": FORMAT_VERSION,
        "job": job,
        "encoder": asdict(training.inputs.encoder),
        "zero_lags": training.inputs.zero_lags,
        "event_gap": training.inputs.timeline.usual_gaps(training.inputs.train)[1],
        "basis": [basis.window, basis.count, basis.mass],
        "estimates": [[vars(estimate) | {"covariance": []} for estimate in own] for own in fitted.estimates],
        "networks": [{each.name: getattr(own, each.name) for each in fields(own)} for own in fitted.networks],
    }
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo(DESCRIPTION), json.dumps(description, default=lambda array: array.tolist()))
    return content.getvalue()


@dataclass(frozen=True, eq=False)
class SavedDeconvolution:
    description: dict[str, Any]

    @property
    def job(self) -> Settings:
        return self.description["job"]

    def predictions(self, data: Any) -> pd.DataFrame:
        """A row for each response of a DTData, on the formula's scale. The response's own column may be absent."""
        saved, dataset, spec = self.description, data.load(), DeconvolutionSpec.of(self.job["model"])
        if dataset.axes.events is None:
            raise InputError('this model needs events and responses. Use "loader": "time_series".')
        timeline, encoder = Timeline(dataset.attributes, dataset.samples, dataset.axes), Encoder(**saved["encoder"])
        require_same_pace(timeline, saved["event_gap"])
        inputs = Inputs(spec, timeline, np.empty(0, np.intp), encoder, saved["zero_lags"])
        estimates = [[_estimate(each) for each in own] for own in saved["estimates"]]
        fitted = Fitted(
            spec.distribution,
            structures_for(spec, inputs.structure),
            estimates,
            list(map(_network, saved["networks"])),
        )
        design, tables = inputs.design(np.arange(len(timeline.times)), Basis(*saved["basis"])), []
        for number, response in enumerate(spec.formula.responses):
            table = pd.DataFrame(
                {"response": str(response), "sample": dataset.attributes.index, "time": timeline.times}
            )
            table = table.assign(
                **{name: column(dataset.attributes, name).to_numpy() for name in dataset.axes.series or ()}
            )
            if (
                has_column(dataset.attributes, response.column)
                and column(dataset.attributes, response.column).notna().all()
            ):
                table["true"] = encoder.response(response, timeline, inputs.train)
            predicted = spec.distribution.expectation(*fitted.predictors(number, inputs, design))
            tables.append(table.assign(predicted=predicted[np.argsort(design.order)]))
        return pd.concat(tables, ignore_index=True)


def _estimate(saved: dict[str, Any]) -> Estimate:
    effects, variances = ([np.array(own, float) for own in saved[key]] for key in ("effects", "variances"))
    return Estimate(np.array(saved["values"]), effects, variances)


def _network(saved: dict[str, Any]) -> Any:
    from dt_core.methods.deconvolution.network import Ensemble

    return replace(Ensemble(**saved), weights=[np.array(own, np.float32) for own in saved["weights"]])
