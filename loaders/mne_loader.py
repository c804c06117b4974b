"""EEG and MEG through MNE: FIF, EEGLAB, FieldTrip, BrainVision, EDF and BDF, as epochs × channels × times."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.dataset import check_window
from dt_core.data.epoching import cut_epochs
from dt_core.data.matlab import eeglab_trial_fields, fieldtrip_trials
from dt_core.errors import InputError, import_extra, listing, log
from dt_core.machine import free_memory, require_memory


def load_mne(
    path: str,
    picks: str | Sequence[str] | None = None,
    events: str | Sequence[str | int] | Mapping[str, Any] | None = None,
    tmin: float | None = None,
    tmax: float | None = None,
    filter: Sequence[float | None] | None = None,
    baseline: Sequence[float | None] | str | None = "auto",
    reject: float | Mapping[str, float] | None = None,
) -> tuple[np.ndarray, pd.DataFrame, dict[str, Any]]:
    """Times are in seconds, `filter` is [low, high] in Hz, and `reject` is peak to peak in volts or tesla."""
    mne, picks = import_extra("mne", "eeg"), picks or "data"
    for name, pair in (("filter", filter), ("baseline", None if baseline == "auto" else baseline)):
        if pair is not None and not (isinstance(pair, list | tuple) and len(pair) == 2):
            raise InputError(f'"{name}" must be two values, such as [1, 30] or [null, 0], not {pair!r}.')
    if filter and (filter[0] or 0) >= (filter[1] or np.inf):
        raise InputError(f'"filter" is [low, high], with low below high; {filter} would remove that band.')
    with mne.use_log_level("WARNING"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        recording = _read(mne, path)
    _refuse_truncation(recording, [str(warning.message) for warning in caught], Path(path).name)
    with mne.use_log_level("ERROR"), _explaining_mne():
        if isinstance(recording, mne.io.BaseRaw):
            epochs = cut_epochs(recording, _channels(recording, picks), events, tmin, tmax, filter)
            if baseline == "auto" and epochs.tmin < 0:
                baseline = (None, min(0, epochs.tmax))
        elif events is not None:
            raise InputError(
                'the file is in epochs already. Choose among them with "select", and merge them with "recode".'
            )
        else:
            require_memory(16 * len(recording.events) * recording.info["nchan"] * len(recording.times), "the epochs")
            check_window(recording.times, tmin, tmax)
            epochs, channels = recording.load_data(), _channels(recording, picks)
            # Each of these copies the data, even if it has nothing to do.
            if channels != epochs.ch_names:
                epochs.pick(channels)
            if filter:
                epochs.filter(*filter, picks="all")
            if (tmin, tmax) != (None, None):
                epochs.crop(tmin, tmax)
        if baseline not in (None, "auto"):
            epochs.apply_baseline(tuple(baseline))
        if reject is not None:
            _reject(epochs, reject, Path(path).name)
        samples = epochs.get_data(copy=False).astype(np.float32)
        axes = {
            "names": ["channel", "time"],
            "times": epochs.times,
            "channels": epochs.ch_names,
            "channel_types": epochs.get_channel_types(),
        }
        return samples, _attributes(epochs), axes


def _read(mne: Any, path: str) -> Any:
    """Epochs, or a continuous recording."""
    name = path.lower().removesuffix(".gz")
    if name.endswith(".fif"):
        kind = "epochs" if name.endswith(("-epo.fif", "_epo.fif")) else mne.what(path)  # which reads it once more
        if kind not in ("raw", "epochs", "unknown"):
            raise InputError(f"it holds {kind} data, not epochs or a continuous recording.")
        if kind != "epochs":
            return mne.io.read_raw_fif(path)
        # A large file waits until its size is checked. Then it is read epoch by epoch, which is slower.
        return mne.read_epochs(path, preload=Path(path).stat().st_size < min(2**30, free_memory() / 8))
    if name.endswith(".set"):
        trials = eeglab_trial_fields(path)
        if trials is None:
            return mne.io.read_raw_eeglab(path)
        # MNE would name an epoch after all the events in it, the response included.
        markers = np.column_stack([np.arange(len(trials)), np.zeros(len(trials), int), np.ones(len(trials), int)])
        epochs = mne.read_epochs_eeglab(path, events=markers, event_id={"epoch": 1})
        epochs.metadata = trials
        return epochs
    if name.endswith(".mat"):
        return fieldtrip_trials(path)
    return mne.io.read_raw(path)


@contextmanager
def _explaining_mne() -> Iterator[None]:
    """Once the file is read, a failure is about the parameters."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(f"MNE says: {error}") from error


def _refuse_truncation(recording: Any, messages: list[str], name: str) -> None:
    """MNE reads what there is of a file that was cut short, and only warns."""
    for message in messages:
        beyond = re.match(r"Omitted (\d+) annotation", message)
        # A stray marker or two past the end is common in whole files.
        if (beyond and int(beyond[1]) > 2) or "does not match the file size" in message or "Invalid tag" in message:
            raise InputError(
                f"it holds {recording.info['nchan']} channels for {recording.times[-1]:.1f} s, but seems to be cut "
                f"short. MNE says: {message}"
            )
        if beyond:
            log.warning("%s: %s", name, message)


def _channels(recording: Any, picks: str | Sequence[str]) -> list[str]:
    """By names or types. Channels marked bad are left out unless they are named."""
    wanted = [picks] if isinstance(picks, str) else list(picks)
    if set(wanted) <= set(recording.ch_names):
        return wanted
    try:
        stand_in = import_extra("mne", "eeg").EvokedArray(np.zeros((recording.info["nchan"], 1)), recording.info)
        return stand_in.pick(picks, exclude="bads").ch_names  # `pick` works in place, and a copy would be large
    except ValueError as error:
        raise InputError(
            f"picks {listing(wanted)} cannot be found; give names or types, not both. The file has channels of type "
            f"{listing(recording.get_channel_types(unique=True))}, named {listing(recording.ch_names)}."
        ) from error


def _reject(epochs: Any, reject: float | Mapping[str, float], name: str) -> None:
    types = epochs.get_channel_types(unique=True)
    limits = dict(reject) if isinstance(reject, Mapping) else dict.fromkeys(types, reject)
    in_range = all(isinstance(limit, int | float) and 0 < limit < 0.1 for limit in limits.values())
    if not in_range or not set(limits) <= set(types) or (len(types) > 1 and not isinstance(reject, Mapping)):
        raise InputError(
            f'"reject" is in volts or tesla, by channel type ({listing(types)}): 100 µV is {{"eeg": 100e-6}}.'
        )
    before = len(epochs)
    if not len(epochs.drop_bad(limits)):
        raise InputError(f'all {before} epochs exceed "reject". Raise it, or filter the data.')
    log.info("%s: rejected %d of %d epochs.", name, before - len(epochs), before)


def _attributes(epochs: Any) -> pd.DataFrame:
    names = {code: name for name, code in epochs.event_id.items()}
    standard = {"event": [names[code] for code in epochs.events[:, 2]], "epoch": epochs.selection}
    table = (
        pd.DataFrame(index=range(len(epochs))) if epochs.metadata is None else epochs.metadata.reset_index(drop=True)
    )
    return table.assign(**{name: values for name, values in standard.items() if name not in table})
