"""What the steps share that give epochs a frequency axis."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dt_core.data.dataset import Axes, Dataset
from dt_core.data.recording import mirrored
from dt_core.errors import InputError, listing, require_known
from dt_core.job.schema import Settings
from dt_core.machine import require_memory, row_blocks
from dt_core.steps.preparing import rate_of, time_axis

USUAL_BANDS = {"delta": (1, 4), "theta": (4, 8), "alpha": (8, 13), "mu": (8, 13), "beta": (13, 30), "gamma": (30, 45)}
_EDGES = {"type": "array", "items": {"type": "number", "minimum": 0}, "minItems": 2, "maxItems": 2}
BANDS = {
    "description": 'Edges in Hz by name, `{"mu": [8, 12]}`; or a list of edges, or of the names delta, theta, alpha, '
    "beta and gamma.",
    "type": ["object", "array"],
    "additionalProperties": _EDGES,
    "items": _EDGES | {"type": ["array", "string"]},
    "minItems": 1,
    "minProperties": 1,
    "maxItems": 200,
    "maxProperties": 200,
}
LOG = {"description": "Whether to take the logarithm, to base 10.", "type": "boolean", "default": True}
type Bands = dict[str, tuple[float, float]]


def bands_of(given: Settings | list) -> Bands:
    """In rising order."""
    if not isinstance(given, dict):
        require_known("band", [own.casefold() for own in given if isinstance(own, str)], USUAL_BANDS)
        given = dict(
            (own, USUAL_BANDS[own.casefold()]) if isinstance(own, str) else (f"{own[0]:g} to {own[1]:g} Hz", own)
            for own in given
        )
    if wrong := [name for name, (low, high) in given.items() if low >= high]:
        raise InputError(f'the band "{wrong[0]}" must be [low, high], with low below high.')
    return {name: (low, high) for name, (low, high) in sorted(given.items(), key=lambda band: sum(band[1]))}


def bands_in_words(given: Settings | list) -> str:
    named = bands_of(given).items()
    return listing((f"{name} {low:g} to {high:g} Hz" if "Hz" not in name else name for name, (low, high) in named), 40)


def require_below_nyquist(highest: float, rate: float) -> None:
    if highest > rate / 2:
        raise InputError(f"data at {rate:g} Hz has no frequency above {rate / 2:g} Hz, and this asks for {highest:g}.")


def epochs_of(dataset: Dataset) -> tuple[np.ndarray, Axes]:
    """With time as the last axis."""
    if dataset.axes.position("frequency") is not None:
        raise InputError("the data has a frequency axis already.")
    axes = replace(dataset.axes, names=(*(dataset.axes.without("time").names or ()), "time"))
    return np.moveaxis(dataset.samples, time_axis(dataset)[0], -1), axes


def with_frequencies(axes: Axes, frequencies: np.ndarray | Bands) -> Axes:
    """That axis goes before the last, which is time."""
    names = (*(axes.names or ())[:-1], "frequency", "time")
    if isinstance(frequencies, np.ndarray):
        return replace(axes, names=names, frequencies=frequencies)
    return replace(axes, names=names, frequencies=np.mean(list(frequencies.values()), axis=1), bands=tuple(frequencies))


def recorded_times(dataset: Dataset) -> np.ndarray:
    """Those that `convolved` works on: the recording's own if it is at hand, whatever was cropped or resampled."""
    rates = {rate_of(own.times) for own in dataset.recordings}
    return dataset.recordings[0].times if len(rates) == 1 else time_axis(dataset)[1]


def convolved(dataset: Dataset, kernels: list[np.ndarray], kept: np.ndarray | slice) -> Iterator[np.ndarray]:
    """Blocks of epochs × ... × kernels × the `kept` times. Each kernel has an odd length, and is centred."""
    from scipy import fft

    samples, times, margin = epochs_of(dataset)[0], recorded_times(dataset), max(map(len, kernels)) // 2
    require_memory(8 * samples[..., 0].size * len(kernels) * len(times[kept]), f"{len(kernels)} frequencies")
    if dataset.recordings and times is dataset.recordings[0].times:
        channels = dataset.axes.channels or ()
        blocks = (block for own in dataset.recordings for block in own.with_margins(channels, margin))
    else:
        rows = row_blocks(len(samples), samples[0].size // len(times) * (len(times) + 2 * margin))
        blocks = (mirrored(samples[own].astype(float), margin, margin) for own in rows)
    is_real = not np.iscomplexobj(kernels[0])
    forward, back = (fft.rfft, fft.irfft) if is_real else (fft.fft, fft.ifft)
    size = fft.next_fast_len(len(times) + 2 * margin, is_real)
    centred = [np.roll(np.pad(own, (0, size - len(own))), -(len(own) // 2)) for own in kernels]
    responses, places = forward(np.array(centred)).astype(np.complex64), np.arange(len(times))[kept] + margin
    for block in blocks:
        level = block.mean(axis=-1, keepdims=True)  # an offset would cost single precision its digits
        spectra = forward((block - level).astype(np.float32), size)
        result = np.stack([back(spectra * own, size).take(places, -1) for own in responses], axis=-2)
        yield result + (level[..., None] * responses[:, :1].real).astype(np.float32) if is_real else result


def logarithm(power: np.ndarray) -> np.ndarray:
    """A flat channel gets a finite value."""
    return np.log10(power.clip(np.finfo(np.float32).tiny))
