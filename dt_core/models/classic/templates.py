"""Classifiers that match each epoch with a template for each class: MDM and CCA.

Each is a step that scores the matches, and then the choice of the best.
"""

import re
from dataclasses import dataclass

import numpy as np

from dt_core.data.parts import Layout
from dt_core.data.selection import value_key
from dt_core.errors import InputError
from dt_core.machine import row_blocks
from dt_core.models.classic.rules import LinearRule
from dt_core.models.estimator import Estimator, TrainingData
from dt_core.stats.riemann import centred, floored_log
from dt_core.steps.covariances import CovarianceStep, arrangement, as_epochs, epoch_shape
from dt_core.steps.fitted import FittedStep, Side, StepInputs, Transform
from dt_core.steps.preparing import rate_of
from dt_core.steps.tangent_space import centres_of


@dataclass(frozen=True)
class Mdm(Estimator):
    """The class whose Riemannian mean covariance is nearest. Squared distances add up over bands."""

    estimator: str = "oas"

    auto_balance, takes_weights, is_linear = "none", False, True

    def own_steps(self) -> list[FittedStep]:
        return [_NearnessToMeans({"estimator": self.estimator, "for": "MDM"})]

    def fit(self, data: TrainingData) -> LinearRule:
        return LinearRule(np.eye(data.target.n_outputs), np.zeros(data.target.n_outputs), "softmax")


class _NearnessToMeans(CovarianceStep):
    uses_labels = True

    def layout_after(self, layout: Layout, inputs: StepInputs, n_train: int) -> Layout:
        return Layout.flat(inputs.target.n_outputs)

    def fit(self, train: Side, layout: Layout, inputs: StepInputs) -> Transform:
        covariances = train.values.reshape(-1, *layout.shape)
        return Nearness(np.array([centres_of(covariances[train.labels == own]) for own in np.unique(train.labels)]))


@dataclass(frozen=True, eq=False)
class Nearness(Transform):
    centres: np.ndarray  # classes × bands × 2 × channels × channels

    def __call__(self, values: np.ndarray, confounds: np.ndarray) -> np.ndarray:
        covariances = values.reshape(len(values), *self.centres[0, :, 0].shape)
        logs = [floored_log(np.linalg.eigvalsh(centred(covariances, own))) for own in self.centres]
        return -np.square(logs).sum(axis=(2, 3)).T


@dataclass(frozen=True)
class Cca(Estimator):
    """The class whose sines and cosines have the highest canonical correlation with the epoch. Nothing is learnt."""

    frequencies: dict[str, float] | None = None
    harmonics: int = 0

    auto_balance, takes_weights = "none", False

    def own_steps(self) -> list[FittedStep]:
        return [_Correlations({"frequencies": self.frequencies, "harmonics": self.harmonics})]

    def fit(self, data: TrainingData) -> LinearRule:
        weights = np.array([[-1.0], [1.0]]) if data.target.n_outputs == 2 else np.eye(data.target.n_outputs)
        return LinearRule(weights, np.zeros(weights.shape[1]), "identity")


class _Correlations(FittedStep):
    replaces_features = is_per_sample = True
    is_linear = False

    def _frequencies(self, inputs: StepInputs) -> np.ndarray:
        """A class called `20Hz` needs none to be given."""
        names = [value_key(name) for name in inputs.target.classes]
        in_names = {name: re.fullmatch(r"(\d+(\.\d+)?) ?hz", name, re.I) for name in names}
        given = {value_key(name): hz for name, hz in (self["frequencies"] or {}).items()}
        known = {name: float(found[1]) for name, found in in_names.items() if found} | given
        if missing := [name for name in names if name not in known]:
            raise InputError(
                f'CCA needs each class\'s frequency in Hz, as in "params": {{"frequencies": {{"{missing[0]}": 20}}}}.'
            )
        return np.array([known[name] for name in names], float)

    def layout_after(self, layout: Layout, inputs: StepInputs, n_train: int) -> Layout:
        _, channels, length = epoch_shape(layout, "CCA")
        if layout.axes.times is None:
            raise InputError('CCA needs the epochs\' "times".')
        if (highest := self._frequencies(inputs).max() * (1 + self["harmonics"])) >= rate_of(layout.axes.times) / 2:
            raise InputError(
                f"CCA: data at {rate_of(layout.axes.times):g} Hz cannot hold a response at {highest:g} Hz."
            )
        if length <= channels + 2 * (1 + self["harmonics"]):
            raise InputError(
                f"CCA: with {channels} channels and only {length} time points, every class fits perfectly."
            )
        return Layout.flat(inputs.target.n_outputs)

    def fit(self, train: Side, layout: Layout, inputs: StepInputs) -> Transform:
        multiples = np.outer(self._frequencies(inputs), np.arange(self["harmonics"] + 1) + 1)
        angles = 2 * np.pi * np.asarray(layout.axes.times)[:, None] * multiples[:, None]
        waves = np.concatenate([np.sin(angles), np.cos(angles)], axis=2)
        return CanonicalCorrelations(*arrangement(layout), np.linalg.qr(waves - waves.mean(axis=1, keepdims=True))[0])


@dataclass(frozen=True, eq=False)
class CanonicalCorrelations(Transform):
    columns: np.ndarray
    gains: np.ndarray
    waves: np.ndarray  # classes × times × an orthonormal basis

    def __call__(self, values: np.ndarray, confounds: np.ndarray) -> np.ndarray:
        """The root mean square over bands."""
        found = np.empty((len(values), len(self.waves)))
        for rows in row_blocks(*values.shape):
            epochs = as_epochs(values[rows], self.columns, self.gains)
            epochs -= epochs.mean(axis=-1, keepdims=True)
            inverse = np.linalg.pinv(epochs @ epochs.mT, rtol=1e-10, hermitian=True)[:, :, None]
            products = epochs[:, :, None] @ self.waves
            found[rows] = np.sqrt(np.linalg.eigvalsh(products.mT @ inverse @ products)[..., -1].mean(axis=1).clip(0))
        return found
