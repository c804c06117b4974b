"""MATLAB files, and the structs that EEGLAB and FieldTrip keep in them."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.errors import InputError, listing
from dt_core.machine import require_memory
from dt_core.names import TRIAL_COUNT

_BYTES_PER_VALUE = {"double": 8, "int64": 8, "uint64": 8, "single": 4, "int32": 4, "uint32": 4, "int16": 2, "uint16": 2}
_UNITS = {"uV": 1e-6, "µV": 1e-6, "mV": 1e-3, "fT": 1e-15, "pT": 1e-12, "T/cm": 100, "fT/cm": 1e-13}
_EEGLAB_BOOKKEEPING = ("latency", "epoch", "urevent")


def read_matlab(path: str, choose: Callable[[list[str]], list[str]] = list) -> dict[str, Any]:
    """`choose` picks from the names of the file's variables."""
    import pymatreader

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about MATLAB objects, which matter only if the job names one
        try:
            listed = {name: (shape, kind) for name, shape, kind in pymatreader.whosmat(path)}
        except TypeError:  # SciPy cannot list a file with a `string`, `table` or `datetime`, but can read the rest
            require_memory(Path(path).stat().st_size, "this file")
            content = pymatreader.read_mat(path)
            return {
                name: content[name]
                for name in choose([name for name in content if name[:2] != "__" and name != "None"])
            }
        names = choose(list(listed))
        sizes = [np.prod(listed[name][0], dtype=float) * _BYTES_PER_VALUE.get(listed[name][1], 1) for name in names]
        has_structs = any(listed[name][1] in ("struct", "cell") for name in names) and len(names) == len(listed)
        require_memory(int(max(sum(sizes), has_structs * Path(path).stat().st_size)), listing(names, 5))
        return pymatreader.read_mat(path, names)


def is_fieldtrip(value: Any) -> bool:
    return isinstance(value, Mapping) and {"trial", "time", "label"} <= value.keys()


def eeglab_header(path: str) -> Mapping[str, Any]:
    header = ("EEG", "event", "urevent", "trials", "pnts", "xmin", "srate")
    content = read_matlab(path, lambda names: [name for name in names if name in header])
    return content.get("EEG", content)


def _eeglab_events(eeg: Mapping[str, Any]) -> pd.DataFrame:
    is_single = np.ndim(eeg["event"]["latency"]) == 0
    return pd.DataFrame(
        {name: pd.Series([own] if is_single else list(own), dtype=object) for name, own in eeg["event"].items()}
    )


def eeglab_event_fields(eeg: Mapping[str, Any]) -> pd.DataFrame | None:
    """Of a continuous recording: each event's `_sample`, and the fields that any event has a value in."""
    if not isinstance(eeg.get("event"), Mapping) or not {"latency", "type"} <= eeg["event"].keys():
        return None
    events = _eeglab_events(eeg).map(_only_value)
    samples = np.rint(pd.to_numeric(events["latency"], errors="coerce") - 1)
    own = [name for name in events if name not in _EEGLAB_BOOKKEEPING and not name.startswith("bv")]
    return events[own].dropna(axis=1, how="all").assign(_sample=samples)


def eeglab_trial_fields(eeg: Mapping[str, Any]) -> pd.DataFrame:
    """For each epoch, the fields of the event at its time 0."""
    n_trials = int(eeg["trials"])
    if not isinstance(eeg.get("event"), Mapping) or "epoch" not in eeg["event"]:
        return pd.DataFrame(index=range(n_trials))
    events = _eeglab_events(eeg)
    epoch = events["epoch"].astype(int) - 1
    offset = (events["latency"].astype(float) - 1 - epoch * eeg["pnts"] + eeg["xmin"] * eeg["srate"]).abs()
    locked = events.loc[offset.groupby(epoch).idxmin()].set_axis(np.unique(epoch)).reindex(range(n_trials))
    table = locked.drop(columns=list(_EEGLAB_BOOKKEEPING), errors="ignore").assign(event=locked["type"])
    origins = pd.to_numeric(locked.get("urevent", pd.Series(np.nan)).map(_only_value), errors="coerce")
    if isinstance(eeg.get("urevent"), Mapping) and "type" in eeg["urevent"] and origins.notna().all():
        # Rejected epochs are gone from the file, but its original events still count them.
        types, places = pd.Series(list(eeg["urevent"]["type"])).astype(str), origins.to_numpy(int) - 1
        if places.max() < len(types):
            counts = types.isin(types[places]).cumsum().to_numpy()
            table["epoch"], table[TRIAL_COUNT] = counts[places] - 1, counts[-1]
    return table


def _only_value(cell: Any) -> Any:
    return np.ravel(cell)[0] if np.size(cell) == 1 else np.nan


def fieldtrip_trials(path: str) -> Any:
    """MNE epochs, or a continuous recording if there is one trial.

    MNE's own readers want the original recording's header, and keep only one column of `trialinfo`.
    """
    import mne

    content = read_matlab(path)
    found = [name for name, value in content.items() if is_fieldtrip(value)]
    if len(found) != 1:
        names = listing(name for name in content if not name.startswith("__"))
        raise InputError(
            f"it must hold one FieldTrip struct with trial, time and label, but has {len(found)}: {names}."
        )
    data = content[found[0]]
    labels = [str(label) for label in np.atleast_1d(data["label"])]
    times = data["time"] if isinstance(data["time"], list) else [data["time"]]
    if any(len(own) != len(times[0]) or not np.allclose(own, times[0], atol=1e-6) for own in times):
        raise InputError("its trials have different time points. Cut them to one window with ft_selectdata.")
    trials = np.asarray(data["trial"], float).reshape(-1, len(labels), len(times[0]))
    rate = (len(times[0]) - 1) / (times[0][-1] - times[0][0])
    info = mne.create_info(labels, rate, _fieldtrip_types(data, labels))
    info["temp"] = _fieldtrip_units(data, dict(zip(labels, info.get_channel_types(), strict=True)))
    if len(trials) == 1:
        return mne.io.RawArray(trials[0], info)
    columns = np.asarray(data.get("trialinfo", []), float).reshape(len(trials), -1).T
    fields = {f"trialinfo_{number}": values for number, values in enumerate(columns, start=1)}
    metadata = pd.DataFrame({"event": columns[0], **fields} if fields else {}, range(len(trials)))
    metadata["epoch"], metadata[TRIAL_COUNT] = _fieldtrip_numbers(data, len(trials))
    return mne.EpochsArray(trials, info, tmin=times[0][0], metadata=metadata)


def _fieldtrip_numbers(data: Mapping[str, Any], count: int) -> tuple[np.ndarray, int]:
    """Rejected trials are gone from the struct, but the history in `cfg` has those that were first defined."""
    starts = np.reshape(data.get("sampleinfo", []), (-1, 2))[:, 0]
    numbers, n_defined, step = np.arange(count), count, data.get("cfg")
    while isinstance(step, Mapping):
        defined = step.get("trl")
        if len(starts) == count and isinstance(defined, np.ndarray) and defined.ndim == 2:
            places = np.searchsorted(defined[:, 0], starts, "right") - 1
            if (np.diff(places) > 0).all() and places[0] >= 0 and (starts <= defined[places, 1]).all():
                numbers, n_defined = places, len(defined)
        step = step.get("previous")
    return numbers, n_defined


def _fieldtrip_units(data: Mapping[str, Any], types: dict[str, str]) -> dict[str, float]:
    """By channel type: its unit in volts or tesla, if the header states one."""
    header = data.get("hdr")
    if not (isinstance(header, Mapping) and "chanunit" in header):
        return {}
    stated = zip(np.atleast_1d(header["label"]), np.atleast_1d(header["chanunit"]), strict=True)
    return {types[label]: _UNITS[unit] for label, unit in stated if label in types and unit in _UNITS}


def _fieldtrip_types(data: Mapping[str, Any], labels: list[str]) -> list[str]:
    """From the header or sensor description; a channel that neither mentions is taken for EEG."""
    mne_types = {"meg": "mag", "megmag": "mag", "meggrad": "grad", "megplanar": "grad", "megaxial": "grad"}
    mne_types |= {"eeg": "eeg", "unknown": "eeg", "eog": "eog", "ecg": "ecg", "emg": "emg", "trigger": "stim"}
    stated: dict[str, str] = {}
    for source in (data.get(name) for name in ("hdr", "grad", "elec")):
        if isinstance(source, Mapping) and "chantype" in source:
            stated |= zip(np.atleast_1d(source["label"]), np.atleast_1d(source["chantype"]), strict=True)
    return [mne_types.get(stated.get(label, "eeg"), "misc") for label in labels]
