"""From a trigger line's values to the codes that were sent."""

import numpy as np

_SIXTEEN_LINES = 2**16 - 1
_SETTLES_WITHIN = 0.001  # seconds


def trigger_events(line: np.ndarray, hz: float, *, is_biosemi: bool) -> tuple[np.ndarray, np.ndarray, int]:
    """Each event's sample and code, and the offset that unused lines added to every code."""
    line = np.rint(np.nan_to_num(line)).astype(np.int64)
    if is_biosemi or line.min() < 0:  # BioSemi keeps its status above 16 bits, and Neuromag signs the 16th
        line &= _SIXTEEN_LINES
    offset = int(np.bitwise_and.reduce(line))
    offset = offset if np.mean(line == offset) > 0.5 else 0
    starts = np.flatnonzero(np.r_[True, np.diff(line) != 0])
    starts, codes = _settled(starts, line[starts] - offset, len(line), max(1, int(_SETTLES_WITHIN * hz)))
    before, earlier = np.r_[0, codes[:-1]], np.r_[0, 0, codes[:-2]][: len(codes)]
    is_resumed = (codes == earlier) & (before & codes == codes) & (before > 0)  # another line was raised and let go
    is_event = (codes > 0) & (starts > 0) & ~is_resumed
    return starts[is_event], codes[is_event], offset


def _settled(starts: np.ndarray, codes: np.ndarray, length: int, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """Without the values that a port passes through while its bits change. What follows starts where they did."""
    is_brief = np.diff(starts, append=length) <= longest
    steady = np.flatnonzero(~is_brief)
    if not len(steady):
        return starts, codes
    following = np.searchsorted(steady, np.arange(len(codes)))
    before, after = (codes[steady[place.clip(0, len(steady) - 1)]] for place in (following - 1, following))
    is_passing = is_brief & (before != after) & (codes & ~(before | after) == 0)
    kept = np.flatnonzero(~is_passing)
    return starts[np.r_[0, kept[:-1] + 1]], codes[kept]
