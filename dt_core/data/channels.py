"""Which of a recording's channels are brain, by its BIDS channels file and by their names."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.bids import sidecars
from dt_core.data.sensors import channel_named
from dt_core.data.tables import read_table
from dt_core.errors import InputError, import_extra, listing, located, note

_BY_NAME = {
    kind: re.compile(rf"(EEG[ _-])?({names})(?![a-z]{{2}}).*", re.I)
    for kind, names in {
        "eog": "[vhlr]?[ _-]?eog|eye|[lr]oc$|[vh]eo[lrud]?$",
        "emg": "[lr]?[ _-]?emg|chin",
        "ecg": "e[ck]g",
        "stim": "trig(ger)?s?$|status$",
        "misc": r"exg\d|aux|resp|gsr|eda$|temp(erature)?\b|spo2|sao2|pulse|pleth|photo|acc(el)?[ _-]?[xyz]$|gyro"
        "|ref$|cms$|drl$|event|marker|(air)?flow|snor(e|ing)|thorax|abdomen|position|nasal",
    }.items()
}
_BIDS_TYPES = {"eeg": "eeg", "seeg": "seeg", "ecog": "ecog", "dbs": "dbs", "ecg": "ecg", "emg": "emg", "trig": "stim"}
_BIDS_TYPES |= dict.fromkeys(("eog", "veog", "heog"), "eog")


def channels_file(path: str) -> pd.DataFrame:
    """By name, with `type`, `status` and `units` as far as it has them. Empty if there is none."""
    for file in sidecars(path, ".tsv", "channels")[-1:]:
        with located(file):
            table = read_table(file).rename(columns=str.lower)
            if "name" not in table:
                raise InputError('it has no column "name".')
        return table.set_index(table["name"].astype(str))
    return pd.DataFrame()


def set_types(recording: Any, stated: pd.DataFrame) -> None:
    """Most formats call every channel EEG."""
    types, kinds = {}, stated["type"].dropna().astype(str).str.lower().to_dict() if "type" in stated else {}
    for name, kind in zip(recording.ch_names, recording.get_channel_types(), strict=True):
        if name in kinds and not kinds[name].startswith("meg"):
            types[name] = _BIDS_TYPES.get(kinds[name], "misc")
        elif kind == "eeg":
            types[name] = next((other for other, names in _BY_NAME.items() if names.fullmatch(name)), kind)
    now = dict(zip(recording.ch_names, recording.get_channel_types(), strict=True))
    recording.set_channel_types(
        {name: kind for name, kind in types.items() if kind != now[name]}, on_unit_change="ignore"
    )
    if "status" in stated:
        marked = stated.index[stated["status"].astype(str).str.lower() == "bad"].intersection(recording.ch_names)
        recording.info["bads"] = list(dict.fromkeys([*recording.info["bads"], *marked]))


def picked(recording: Any, picks: str | Sequence[str] | None, file_name: str) -> list[str]:
    """By names or types. Channels marked bad, and MEG's reference sensors, are left out unless they are asked for."""
    wanted = [picks] if isinstance(picks, str) else list(picks or ["data"])
    named = [channel_named(str(name), recording.ch_names) for name in wanted]
    are_types = set(wanted) <= {"data", *recording.get_channel_types()} - set(recording.ch_names)
    if all(named) and not are_types:
        return [str(name) for name in named]
    try:
        stand_in = import_extra("mne", "eeg").EvokedArray(np.zeros((recording.info["nchan"], 1)), recording.info)
        stand_in.pick(picks or "data", exclude="bads")  # `pick` works in place, and a copy would be large
    except ValueError as error:
        problem = f"picks {listing(wanted)} cannot be found; give names or types, not both."
        if not picks:
            problem = 'no good channel is of the brain, by its name or its channels.tsv. Name some in "picks".'
        raise InputError(
            f"{problem} The file has channels of type "
            f"{listing(recording.get_channel_types(unique=True))}, named {listing(recording.ch_names)}."
        ) from error
    types = dict(zip(recording.ch_names, recording.get_channel_types(), strict=True))
    names = [name for name in stand_in.ch_names if types[name] != "ref_meg" or "ref_meg" in wanted]
    if bads := recording.info["bads"]:
        note(f"{file_name}: left out the channels marked bad ({listing(bads, 8)}).")
    if not picks and (
        others := [name for name, kind in types.items() if name not in (*names, *bads) and kind != "stim"]
    ):
        note(f"Left out the channels that are not brain ({listing(others, 8)}).")
    return names
