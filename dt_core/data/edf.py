"""EDF and BDF files, with what MNE passes over in their headers: pauses, missing units and an unknown length."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.errors import InputError, import_extra, note

_FIELD_WIDTHS = {"label": 16, "transducer": 80, "unit": 8, "range": 32, "filters": 80, "samples": 8}
_DAY = 86_400
_UNITS = {"uv": "uV", "µv": "uV", "μv": "uV", "mv": "mV", "v": "V"}


def read_edf(mne: Any, path: str, channels: pd.DataFrame) -> Any:
    with Path(path).open("rb") as file:
        header = file.read(256).decode("latin-1")
        count, signals = int(header[252:256]), {}
        for name, width in _FIELD_WIDTHS.items():
            signals[name] = [file.read(width).decode("latin-1").strip() for _ in range(count)]
    offsets = np.cumsum([0, *map(int, signals["samples"])]) * (3 if header[0] == "\xff" else 2)
    records: np.ndarray = np.memmap(path, np.uint8, "r", 256 * (count + 1))
    records = records[: len(records) // offsets[-1] * offsets[-1]].reshape(-1, offsets[-1])
    if len(records) < (stated := int(header[236:244].strip("\0 "))):  # -1 if the recorder never closed it
        raise InputError(f"it is cut short: it has {len(records)} of the {stated} records that its header states.")
    unitless = [label for label, unit in zip(signals["label"], signals["unit"], strict=True) if not unit]
    units = {
        name: _UNITS.get(str(unit).lower()) for name, unit in channels.get("units", {}).items() if name in unitless
    }
    seconds, starts = float(header[244:252]), np.empty(0)
    if header[192:197] in ("EDF+D", "BDF+D"):
        place = next(number for number, label in enumerate(signals["label"]) if label.endswith("DF Annotations"))
        starts = np.array(
            [float(bytes(record[offsets[place] : offsets[place + 1]]).split(b"\x14")[0]) for record in records]
        )
    has_pauses = bool((np.diff(starts) > 1.001 * seconds).any())
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Number of records|Omitted .* annot|Limited .* annot" if has_pauses else "Number of records"
        )
        # Latin-1 keeps every byte, so a note in another encoding cannot stop the reading.
        raw = mne.io.read_raw(
            path, encoding="latin1", units={name: unit for name, unit in units.items() if unit} or None
        )
        if has_pauses:
            raw.set_annotations(
                _without_pauses(mne, mne.read_annotations(path, encoding="latin1"), starts - starts[0], seconds)
            )
            note(f"{Path(path).name} has pauses. No epoch spans one.")
    raw.annotations.rename(
        {text: text.encode("latin-1").decode(errors="replace") for text in set(raw.annotations.description)}
    )
    return raw


def _without_pauses(mne: Any, annotations: Any, starts: np.ndarray, seconds: float) -> Any:
    """MNE lays the records end to end, but leaves the annotations at the times when they happened."""
    record = np.searchsorted(starts, annotations.onset, "right").clip(1) - 1
    within = annotations.onset - starts[record]
    kept, joins = within < seconds, 1 + np.flatnonzero(np.diff(starts) > 1.001 * seconds)
    moved = mne.Annotations(
        (record * seconds + within)[kept], annotations.duration[kept], annotations.description[kept]
    )
    return moved + mne.Annotations(joins * seconds, 0, "boundary")


def read_hypnogram(raw: Any, path: str) -> pd.DataFrame:
    """Its onsets count from the start in its own header. Only the time of day is used: dates are often masked."""
    notes, shift = import_extra("mne", "eeg").read_annotations(path, encoding="latin1"), -raw.first_time
    with Path(path).open("rb") as file:
        clock = re.fullmatch(rb"(\d\d)\D(\d\d)\D(\d\d)", file.read(184)[176:])
    if clock and (began := raw.info["meas_date"]):
        ahead = np.subtract(list(map(int, clock.groups())), [began.hour, began.minute, began.second]) @ [3600, 60, 1]
        shift += (ahead + _DAY // 2) % _DAY - _DAY // 2
    if shift:
        side = "after" if shift > 0 else "before"
        note(
            f"{Path(path).name} starts {abs(shift):g} s {side} its recording, and is lined up by that.",
            is_warning=abs(shift) > 3600,
        )
    return pd.DataFrame({"onset": notes.onset + shift, "duration": notes.duration, "event": notes.description.tolist()})
