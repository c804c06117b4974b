"""Draws values at vertices on their mesh, seen from the left and from the right."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure as MatplotlibFigure

from dt_core.data.templates import Mesh
from dt_core.outputs.figure import short
from dt_core.outputs.volumes import fit_bar


def cortex_views(maps: dict[str, pd.DataFrame], meshes: dict[str, Mesh], label: str, centre: float) -> MatplotlibFigure:
    """Each map has `hemisphere`, `vertex`, `value` and `passes`."""
    every = pd.concat(maps.values())
    limit, sides = max((every["value"] - centre).abs().max(), 1e-30), list(every["hemisphere"].unique())
    colours = ScalarMappable(Normalize(centre - limit, centre + limit), "RdBu_r")
    figure = MatplotlibFigure((1.2 + 4.2 * len(sides), 0.5 + 1.9 * len(maps)), dpi=200, layout="constrained")
    grid = figure.subplots(len(maps), 2 * len(sides), squeeze=False)
    for row, (title, table) in zip(grid, maps.items(), strict=True):
        for pair, side in zip(row.reshape(-1, 2), sides, strict=True):
            mesh, own = meshes.get(side) or next(iter(meshes.values())), table[table["hemisphere"] == side]
            values, passes = np.full(len(mesh.points), np.nan), np.zeros(len(mesh.points), bool)
            values[own["vertex"]], passes[own["vertex"]] = own["value"], own["passes"]
            faces = colours.to_rgba(values[mesh.triangles].mean(axis=1))[:, :3]
            faces[np.isnan(values[mesh.triangles]).any(axis=1)] = 0.7
            faces[np.isin(passes[mesh.triangles].sum(axis=1), (1, 2))] = 0
            outside = 1 if side == "right" else -1
            for axes, view, name in zip(pair, (outside, -outside), ("lateral", "medial"), strict=True):
                _draw(axes, mesh, faces, view)
                where = (
                    f"{side.title()}, {name}" if side != "unknown" else f"From the {'right' if view > 0 else 'left'}"
                )
                axes.set_title(", ".join(filter(None, [short(title, 12), where])))
    fit_bar(figure.colorbar(colours, ax=grid, label=label, shrink=0.8), every["value"], centre)
    return figure


def _draw(axes: Any, mesh: Mesh, faces: np.ndarray, view: int) -> None:
    """From along x, with the far triangles first."""
    corners = mesh.points[mesh.triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    light = 0.55 + 0.45 * np.abs(normals[:, 0]) / np.linalg.norm(normals, axis=1).clip(1e-12)
    order = np.argsort(view * corners[:, :, 0].mean(axis=1))
    shaded, flat = (faces * light[:, None])[order], corners[order, :, 1:] * [view, 1]
    axes.add_collection(PolyCollection(flat, facecolors=shaded, linewidths=0, antialiased=False, rasterized=True))
    axes.set_aspect("equal")
    axes.autoscale_view()
    axes.set_axis_off()
