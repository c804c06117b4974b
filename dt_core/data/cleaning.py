"""What is done to a whole recording before any channel is picked: its montage, bad channels, reference and hum."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dt_core.data.sensors import channels_named, positions_in, recorded_positions, standard_positions
from dt_core.errors import InputError, import_extra, listing, located, note, unknown
from dt_core.names import as_list, plain_name

AVERAGE = "average"


@dataclass(frozen=True)
class Cleaning:
    reference: str | Sequence[str] | None
    notch: float | Sequence[float] | None
    montage: str | None
    interpolate: bool | str | Sequence[str]

    def place_sensors(self, recording: Any) -> None:
        """Mending a channel needs positions, which standard names can give."""
        types, points = recording.get_channel_types(), recorded_positions(recording.info)
        eeg = [number for number, kind in enumerate(types) if kind == "eeg"]
        names = [recording.ch_names[number] for number in eeg]
        if self.montage:
            with located("montage"):
                known = positions_in(_montage(self.montage))
                placed = np.array([known.get(plain_name(name), np.full(3, np.nan)) for name in names]).reshape(-1, 3)
                unplaced = [name for name, point in zip(names, placed, strict=True) if np.isnan(point).any()]
                if 2 * len(unplaced) >= len(names):
                    raise InputError(f"it has no position for most of the EEG channels ({listing(unplaced, 8)}).")
            if unplaced:
                note(f"The montage has no position for {listing(unplaced, 8)}.")
        elif self.interpolate and eeg and np.isnan(points[eeg]).all():
            placed = standard_positions(names)
        else:
            return
        found = {name: point for name, point in zip(names, placed, strict=True) if np.isfinite(point).all()}
        if found:
            montage = import_extra("mne", "eeg").channels.make_dig_montage(found, coord_frame="head")
            recording.set_montage(montage, on_missing="ignore")

    def mend_and_rereference(self, recording: Any, file_name: str) -> None:
        """In this order, so that a mended channel counts toward the average."""
        if self.interpolate:
            with located("interpolate"):
                self._mend(recording.load_data(), file_name)
        if self.reference:
            with located("reference"):
                self._rereference(recording.load_data())

    def _mend(self, recording: Any, file_name: str) -> None:
        named = (
            [] if isinstance(self.interpolate, bool) else channels_named(as_list(self.interpolate), recording.ch_names)
        )
        types = dict(zip(recording.ch_names, recording.get_channel_types(), strict=True))
        recording.info["bads"] = list(dict.fromkeys([*recording.info["bads"], *named]))
        if not (bads := [name for name in recording.info["bads"] if types[name] in ("eeg", "mag", "grad")]):
            return
        is_unplaced = np.isnan(recorded_positions(recording.info)).any(axis=1)
        unplaced = [name for name, lacks in zip(recording.ch_names, is_unplaced, strict=True) if lacks]
        if lost := [name for name in bads if name in unplaced]:
            raise InputError(f'the position of {listing(lost, 8)} is not known. Give a "montage".')
        others = [name for name in recording.info["bads"] if name not in bads]
        origin = "auto" if len(recording.info["dig"] or ()) > 19 else (0, 0, 0.04)  # few points give no sphere
        recording.interpolate_bads(exclude=[*unplaced, *others], origin=origin)
        recording.info["bads"] = others
        note(f"{file_name}: interpolated {listing(bads, 8)}.")

    def _rereference(self, recording: Any) -> None:
        if "eeg" not in recording.get_channel_types():
            raise InputError("it has no EEG channel.")
        if str(self.reference).casefold() == AVERAGE:
            recording.set_eeg_reference(AVERAGE, ch_type="eeg")
            return
        names = channels_named(as_list(self.reference), recording.ch_names)
        if bads := [name for name in names if name in recording.info["bads"]]:
            raise InputError(f'{listing(bads)} is marked bad. Choose another, or add "interpolate": true.')
        recording.set_eeg_reference(names, ch_type="eeg")

    def remove_hum(self, recording: Any) -> None:
        if self.notch is None:
            return
        mne, rate, lines = import_extra("mne", "eeg"), recording.info["sfreq"], np.ravel(self.notch)
        if lines.dtype.kind not in "iuf" or not len(lines) or not ((lines > 1) & (lines < rate / 2 - 1)).all():
            raise InputError(f'"notch" is in Hz, such as 50 or [50, 100], and below half the rate of {rate:g} Hz.')
        if isinstance(recording, mne.io.BaseRaw):
            recording.notch_filter(lines, picks="all")
            return
        for line in lines:  # the usual filter is longer than an epoch
            narrow = partial(mne.filter.notch_filter, Fs=rate, freqs=line, notch_widths=3, method="iir")
            recording.apply_function(narrow, picks="all", channel_wise=False)


def names_a_montage_file(value: str) -> bool:
    return Path(value).suffix[1:].isalpha()


def _montage(name: str) -> Any:
    channels = import_extra("mne", "eeg").channels
    if names_a_montage_file(name):
        try:
            return channels.read_dig_fif(name) if name.lower().endswith(".fif") else channels.read_custom_montage(name)
        except (ValueError, TypeError, IndexError, KeyError, RuntimeError) as error:
            raise InputError(f"MNE cannot read {Path(name).name} as sensors' positions ({error}).") from error
    known = {own.casefold(): own for own in channels.get_builtin_montages()}
    if (key := name.casefold().replace("standard_", "colin27_")) not in known:  # as MNE once called them
        raise unknown("montage", name, known.values())
    return channels.make_standard_montage(known[key])
