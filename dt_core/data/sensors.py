"""Where sensors lie, from the recording or from their standard names, and which are neighbours."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import repeat
from typing import Any

import numpy as np

from dt_core.data.dataset import Axes
from dt_core.errors import import_extra, unknown
from dt_core.names import plain_name

STANDARD = "colin27_1005"
HEAD_CENTRE = np.array([0, 0, 0.04])  # so that Fpz, T7 and Oz lie near the equator
_FEWEST_STANDARD, _FARTHEST_NEIGHBOUR = 0.7, 0.1


def channel_named(wanted: str, names: Sequence[str]) -> str | None:
    alike = [wanted] if wanted in names else [name for name in names if plain_name(name) == plain_name(wanted)]
    return alike[0] if len(alike) == 1 else None


def channels_named(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    found = {name: channel_named(str(name), names) for name in wanted}
    for name in (name for name, own in found.items() if own is None):
        raise unknown("channel", name, names)
    return [own for own in found.values() if own]


def positions_in(montage: Any) -> dict[str, np.ndarray]:
    """By plain name, in MNE's head coordinates."""
    mne = import_extra("mne", "eeg")
    with mne.use_log_level("ERROR"):
        info = mne.create_info(montage.ch_names, 1.0, "eeg").set_montage(montage)
    return {plain_name(channel["ch_name"]): channel["loc"][:3] for channel in info["chs"]}


@cache
def _standard() -> dict[str, np.ndarray]:
    return positions_in(import_extra("mne", "eeg").channels.make_standard_montage(STANDARD))


def standard_positions(names: Sequence[str]) -> np.ndarray:
    """All NaN unless most names are standard: BioSemi's A1 and C3 are not those of the 10-20 system."""
    found = np.array([_standard().get(plain_name(name), np.full(3, np.nan)) for name in names])
    return found if np.isfinite(found[:, 0]).mean() >= _FEWEST_STANDARD else found * np.nan


def recorded_positions(info: Any) -> np.ndarray:
    """Channels × 3. Those that the file does not place are NaN."""
    points = np.array([channel["loc"][:3] for channel in info["chs"]])
    points[~points.any(axis=1)] = np.nan
    if info["dev_head_t"]:
        is_meg, move = np.isin(info.get_channel_types(), ("mag", "grad")), info["dev_head_t"]["trans"]
        points[is_meg] = points[is_meg] @ move[:3, :3].T + move[:3, 3]
    return points


def sensor_positions(axes: Axes) -> np.ndarray | None:
    """Channels × 3, or None if no channel can be placed."""
    points = axes.sensors
    if points is None and axes.channels and find_spec("mne") and set(axes.channel_types or ["eeg"]) == {"eeg"}:
        points = standard_positions(axes.channels)
    return points if points is not None and np.isfinite(points).any() else None


def flattened(points: np.ndarray) -> np.ndarray:
    """Seen from above with the nose up, at a distance from the centre of 1 at the head's equator."""
    offsets = points - HEAD_CENTRE
    across = np.linalg.norm(offsets[:, :2], axis=1, keepdims=True)
    return offsets[:, :2] / across.clip(1e-12) * np.arctan2(across, offsets[:, 2:]) / (np.pi / 2)


def neighbours_of(points: np.ndarray) -> np.ndarray:
    """Points × points, each its own neighbour too: MNE's triangulation, without the long edges round its rim."""
    distances = np.linalg.norm(points[:, None] - points, axis=-1)
    others = distances + np.diag(np.full(len(points), np.inf))
    is_near = distances <= np.maximum(_FARTHEST_NEIGHBOUR, 1.01 * others.min(axis=1))
    if np.linalg.matrix_rank(flattened(points) - flattened(points).mean(axis=0), tol=0.05) < 2:  # a single row
        is_near &= distances <= 1.5 * others.min(axis=1)
    else:
        mne, names = import_extra("mne", "eeg"), [str(number) for number in range(len(points))]
        with mne.use_log_level("ERROR"):
            montage = mne.channels.make_dig_montage(dict(zip(names, points, strict=True)), coord_frame="head")
            info = mne.create_info(names, 1.0, "eeg").set_montage(montage)
            is_near &= mne.channels.find_ch_adjacency(info, "eeg")[0].toarray() > 0
    return is_near | is_near.T


def sensors_as_fact(each: Sequence[Axes]) -> str:
    """Each channel's place in a drawing, and its type, from the first data that has it."""
    found: dict[str, list[object]] = {}
    for axes in reversed(each):
        if axes.channels and (points := sensor_positions(axes)) is not None:
            rows = zip(
                axes.channels, flattened(points).round(3).tolist(), axes.channel_types or repeat("eeg"), strict=False
            )
            found |= {name: [*point, kind] for name, point, kind in rows if np.isfinite(point[0])}
    return json.dumps(found, ensure_ascii=False) if found else ""
