"""Distances along a mesh."""

from typing import Any

import numpy as np

from dt_core.data.templates import Mesh

_VALUES_AT_ONCE = 2**22


def mesh_edges(mesh: Mesh) -> Any:
    """A symmetric CSR array, true for each two vertices that share a side."""
    from scipy.sparse import csr_array

    starts, ends = mesh.triangles.ravel(), np.roll(mesh.triangles, 1, axis=1).ravel()
    edges = csr_array((np.ones(len(starts), bool), (starts, ends)), (len(mesh.points),) * 2)
    return edges + edges.T


def discs(mesh: Mesh, radius: float) -> Any:
    """A CSR array with a row for each vertex: those that lie within the radius, along the mesh."""
    from scipy.sparse import csr_array, eye_array, vstack
    from scipy.sparse.csgraph import dijkstra

    if not radius:
        return eye_array(len(mesh.points), dtype=bool, format="csr")
    graph, count = _paths(mesh), len(mesh.points)
    step = max(1, _VALUES_AT_ONCE // count)
    blocks = (np.arange(start, min(start + step, count)) for start in range(0, count, step))
    return vstack([csr_array(dijkstra(graph, indices=rows, limit=radius + 1e-6) < np.inf) for rows in blocks], "csr")


def _paths(mesh: Mesh) -> Any:
    """The sides, and the straight way across each two triangles that share one. Sides alone would zigzag."""
    from scipy.sparse import csr_array

    sides = np.vstack([np.roll(mesh.triangles, turn, axis=1) for turn in range(3)])  # two ends, then the far corner
    sides[:, :2].sort(axis=1)
    sides = sides[np.lexsort((sides[:, 1], sides[:, 0]))]
    origins = mesh.points[sides[:, 0]]
    along, corner = mesh.points[sides[:, 1]] - origins, mesh.points[sides[:, 2]] - origins
    lengths = np.linalg.norm(along, axis=1).clip(1e-9)
    x, y = (corner * along).sum(axis=1) / lengths, np.linalg.norm(np.cross(corner, along), axis=1) / lengths
    one = np.flatnonzero((sides[1:, :2] == sides[:-1, :2]).all(axis=1))
    crossing = x[one] + (x[one + 1] - x[one]) * y[one] / (y[one] + y[one + 1]).clip(1e-9)
    one = one[(crossing > 0) & (crossing < lengths[one])]
    pairs = np.vstack([sides[:, :2], np.sort([sides[one, 2], sides[one + 1, 2]], axis=0).T])
    distances = np.concatenate([lengths, np.hypot(x[one + 1] - x[one], y[one] + y[one + 1])])
    pairs, firsts = np.unique(pairs, axis=0, return_index=True)
    graph = csr_array((distances[firsts], tuple(pairs.T)), (len(mesh.points),) * 2)
    return graph + graph.T
