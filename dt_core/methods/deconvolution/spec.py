"""What a job says of a deconvolution model."""

from collections.abc import Sequence
from dataclasses import dataclass

from dt_core.errors import InputError, located
from dt_core.job.schema import Settings
from dt_core.methods.deconvolution.distributions import DISTRIBUTIONS, Normal
from dt_core.methods.deconvolution.formula import Formula, parse
from dt_core.names import match_name


@dataclass(frozen=True, eq=False)
class DeconvolutionSpec:
    formula: Formula
    distribution: Normal
    distributional: bool
    history_length: int | None
    max_lag: float | None

    @classmethod
    def of(cls, settings: Settings, ablate: Sequence[str] = ()) -> DeconvolutionSpec:
        with located("model.formula"):
            formula = parse(settings["formula"])
        for name in ablate:
            with located("analysis.ablate"):
                match_name(name, formula.columns(), "predictor")
        distribution, distributional = DISTRIBUTIONS[settings["distribution"]], settings["distributional"]
        if distributional and len(distribution.parameters) == 1:
            raise InputError('model.distributional: "bernoulli" has no spread to model.')
        if settings["distribution"] == "lognormal" and any("log" in each.transforms for each in formula.responses):
            raise InputError(
                'model.distribution: "lognormal" takes the logarithm itself. Remove log() from the response.'
            )
        return cls(formula, distribution, distributional, settings.get("history_length"), settings.get("max_lag"))
