"""Threshold-free cluster enhancement (Smith & Nichols 2009), as the exact integral over thresholds."""

import numpy as np

from dt_core.compiling import compiler


def enhanced(t: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """At each place, the integral from 0 to its t of √(its cluster's size at h) × h²."""
    above = np.flatnonzero(t > 0)
    return _merge_from_the_top(t, above[np.argsort(-t[above])], neighbours)


@compiler()
def _merge_from_the_top(t: np.ndarray, order: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """A cluster is known by the last place that joined it, and keeps its size until its `heir` joins."""
    heir, leader, size = np.full(len(t), -1, np.int32), np.full(len(t), -1, np.int32), np.ones(len(t))
    for place in order:
        leader[place] = place
        for other in neighbours[place]:
            if other < 0 or leader[other] < 0:
                continue
            root = other
            while leader[root] != root:
                leader[root] = leader[leader[root]]
                root = leader[root]
            if root != place:
                heir[root] = leader[root] = place
                size[place] += size[root]
    values = np.zeros(len(t))
    for place in order[::-1]:
        below, rest = (t[heir[place]], values[heir[place]]) if heir[place] >= 0 else (0.0, 0.0)
        values[place] = rest + np.sqrt(size[place]) * (t[place] ** 3 - below**3) / 3
    return values
