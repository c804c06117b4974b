"""The geometry of covariance matrices (Barachant et al. 2012). Matrices are the last two axes."""

from collections.abc import Callable

import numpy as np

_NO_VARIANCE = 1e-10  # of the largest; what referencing or ICA has removed is far below it
_SMALLEST, _TOLERANCE, _MOST_STEPS = 1e-12, 1e-8, 100


def of_eigenvalues(matrices: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * function(values)[..., None, :]) @ vectors.mT


def floored_log(values: np.ndarray) -> np.ndarray:
    """Of variances on a scale near 1, of which a flat trial has none."""
    return np.log(values.clip(_SMALLEST))


def whitener(covariance: np.ndarray) -> np.ndarray:
    """Channels × rank: the directions that vary, each scaled to a variance of 1."""
    values, vectors = np.linalg.eigh(covariance)
    varies = values > _NO_VARIANCE * values[-1]
    return vectors[:, varies] / np.sqrt(values[varies])


def centring(covariances: np.ndarray) -> np.ndarray:
    """The inverse square root of trials' Riemannian mean, and a projection onto what lies outside its rank.

    Gradient descent with Barzilai-Borwein steps, in a frame that moves with the estimate.
    """
    frame, length, last = whitener(covariances.mean(axis=0)), 1.0, None
    for _ in range(_MOST_STEPS):
        gradient = of_eigenvalues(frame.T @ covariances @ frame, floored_log).mean(axis=0)
        if np.linalg.norm(gradient) < _TOLERANCE:
            break
        if last is not None:
            length = min(1.0, length * np.vdot(last, last) / max(np.vdot(last, last - gradient), 1e-300))
        frame, last = frame @ of_eigenvalues(-length / 2 * gradient, np.exp), gradient
    basis, sizes, _ = np.linalg.svd(frame, full_matrices=False)
    return np.array([(basis * sizes) @ basis.T, np.eye(len(basis)) - basis @ basis.T])


def centred(covariances: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """So that their mean is the identity. `centre` is ... × the two matrices that `centring` gives."""
    root, outside = centre[..., 0, :, :], centre[..., 1, :, :]
    return root @ covariances @ root + outside


def tangent_vectors(covariances: np.ndarray) -> np.ndarray:
    """At the identity. Their lengths are the distances from it."""
    rows, columns = np.triu_indices(covariances.shape[-1])
    return of_eigenvalues(covariances, floored_log)[..., rows, columns] * np.where(rows == columns, 1, np.sqrt(2))
