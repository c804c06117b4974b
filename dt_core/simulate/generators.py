"""Simulated data sets. Each returns (samples, attributes, axes), like a loader."""

from typing import Any

import numpy as np

from dt_core.machine import row_blocks

Simulated = tuple[np.ndarray, dict[str, np.ndarray], dict[str, Any]]


def benchmark(features: int = 800, per_class: int = 400, effect: float = 1.0, seed: int = 0) -> Simulated:
    """Three classes, after the benchmark of Kuntzelman et al. 2021.

    Each class has a random pattern, √per_class noisy variants of it, and as many noisy sub-variants of each.
    Every sample is then blended with a variant of each other class. The paper gives no proportions; these
    give moderate accuracy at any size. Blending takes a sample's variant without its own noise, which would
    otherwise appear on both sides of a split.
    """
    rng = np.random.default_rng(seed)
    n_classes, n_variants = 3, round(per_class**0.5)
    patterns = rng.standard_normal((n_classes, 1, features), np.float32)
    variants = 0.8 * patterns + 0.6 * rng.standard_normal((n_classes, n_variants, features), np.float32)
    labels = np.repeat(np.arange(n_classes), per_class)
    own_variant = np.arange(len(labels)) % per_class * n_variants // per_class
    other_variants = rng.integers(n_variants, size=(n_classes - 1, len(labels)))
    # Weaker per feature as features grow and samples allow, so that no size is trivial or hopeless.
    strength = np.float32(effect * 2.8 * (1 + features / (4 * per_class)) ** 0.25 / features**0.5)
    samples = rng.standard_normal((len(labels), features), np.float32)
    own_variant = rng.permuted(own_variant.reshape(n_classes, -1), axis=1).ravel()  # so that order means nothing
    for block in row_blocks(*samples.shape):
        blend = variants[labels[block], own_variant[block]]
        for shift, chosen in enumerate(other_variants, start=1):
            blend += 0.25 * variants[(labels[block] + shift) % n_classes, chosen[block]]
        samples[block] += strength * blend
    return samples, {"category": np.array(["a", "b", "c"])[labels]}, {}


def eeg(
    subjects: int = 1,
    runs: int = 4,
    trials: int = 60,
    channels: int = 8,
    times: int = 48,
    effect: float = 1.0,
    seed: int = 0,
) -> Simulated:
    """Epochs in µV from -0.1 to 0.65 s, `trials` per run. Three classes differ in topography around 0.2 s.

    The effect's peak is 0.2 s and its SD 0.04 s. Noise is correlated over time and across channels.
    """
    rng = np.random.default_rng(seed)
    seconds = np.linspace(-0.1, 0.65, times, endpoint=False)
    attributes, labels = _design(rng, subjects, runs, np.arange(trials) % 3, 1, ("face", "house", "tool"))
    noise = rng.standard_normal((len(labels), channels, times), np.float32)
    for step in range(1, times):
        noise[..., step] = 0.7 * noise[..., step - 1] + 0.71 * noise[..., step]
    noise += 0.7 * noise.mean(axis=1, keepdims=True) * np.float32(channels**0.5)
    topographies = rng.standard_normal((3, channels)) + 0.4 * rng.standard_normal((subjects, 3, channels))
    topographies *= effect * 2.2 / np.linalg.norm(topographies, axis=-1, keepdims=True)
    evoked = topographies[..., None] * np.exp(-(((seconds - 0.2) / 0.04) ** 2) / 2)
    samples = 10 * (noise + evoked.astype(np.float32)[attributes["subject"] - 1, labels])
    return samples, attributes, {"names": ("channel", "time"), "times": seconds}


def fmri(
    subjects: int = 1, runs: int = 6, blocks: int = 6, size: int = 10, effect: float = 1.0, seed: int = 0
) -> Simulated:
    """Volumes of `size`³ voxels, NaN outside a spherical brain. A run has `blocks` blocks of 4 volumes.

    Three classes differ in the 3 × 3 × 3 voxels around (size // 3, size // 2, size // 2). Noise is smooth in
    space, autocorrelated in time, and has an offset per run.
    """
    from scipy.ndimage import gaussian_filter

    rng = np.random.default_rng(seed)
    attributes, labels = _design(rng, subjects, runs, np.arange(blocks) % 3, 4, ("face", "house", "tool"))
    noise = rng.standard_normal((subjects * runs, 4 * blocks, size, size, size), np.float32)
    for volume in range(1, noise.shape[1]):
        noise[:, volume] = 0.4 * noise[:, volume - 1] + 0.92 * noise[:, volume]
    noise += 0.3 * rng.standard_normal((len(noise), 1, size, size, size), np.float32)
    samples = gaussian_filter(noise.reshape(len(labels), size, size, size), (0, 0.5, 0.5, 0.5))
    samples /= samples.std()
    x, y, z = (slice(centre - 1, centre + 2) for centre in (size // 3, size // 2, size // 2))
    patterns = effect * 0.5 * rng.standard_normal((subjects, 3, 3, 3, 3), np.float32)
    samples[:, x, y, z] += patterns[attributes["subject"] - 1, labels]
    outside = np.linalg.norm(np.indices((size,) * 3) - (size - 1) / 2, axis=0) > size / 2
    samples[:, outside] = np.nan
    return samples, attributes, {"names": ("x", "y", "z")}


def _design(
    rng: np.random.Generator, subjects: int, runs: int, per_run: np.ndarray, repeats: int, classes: tuple[str, ...]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Attributes and class codes, with each run's classes in a new order."""
    labels = rng.permuted(np.tile(per_run, (subjects, runs, 1)), axis=-1).repeat(repeats, axis=-1)
    subject, run, _ = np.indices(labels.shape).reshape(3, -1) + 1
    return {"category": np.array(classes)[labels.ravel()], "run": run, "subject": subject}, labels.ravel()


GENERATORS = {"benchmark": benchmark, "eeg": eeg, "fmri": fmri}
