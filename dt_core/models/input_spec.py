"""What a network needs to know of a sample, as a value: equal forms share a compiled graph."""

from dataclasses import dataclass

import numpy as np

from dt_core.data.parts import Layout
from dt_core.errors import InputError


@dataclass(frozen=True)
class InputSpec:
    shape: tuple[int, ...]
    names: tuple[str, ...] = ()
    hz: float | None = None
    voxel_size: tuple[float, ...] = ()
    packed_voxels: bytes = b""  # arrays cannot be compared or hashed
    across_subjects: bool = False  # it is tested on people that it was not trained on
    inputs: tuple[tuple[str, InputSpec], ...] = ()  # side by side, each with only the features that it kept

    @classmethod
    def of(cls, layout: Layout) -> InputSpec:
        axes, hz = layout.axes, None
        if layout.inputs:
            each = {name: own for name, (_, own) in layout.inputs.items()}
            shaped = {
                name: own if own.kept is None or len(own.shape) == 1 else Layout.flat(own.n_features)
                for name, own in each.items()
            }
            return cls(layout.network_shape, inputs=tuple((name, cls.of(own)) for name, own in shaped.items()))
        if axes.times is not None and np.ptp(axes.times) > 0:
            hz = round(float((len(axes.times) - 1) / np.ptp(axes.times)), 6)
        if axes.voxels is None or axes.affine is None:
            return cls(layout.network_shape, axes.names or (), hz)
        voxels = layout.columns(axes.voxels.T).T
        sizes = tuple(np.linalg.norm(axes.affine[:3, :3], axis=0).tolist())
        return cls(layout.network_shape, (), None, sizes, (voxels - voxels.min(axis=0)).astype(np.int32).tobytes())

    @property
    def positions(self) -> np.ndarray:
        """Features × axes: each one's indices in the sample, or for voxels in their bounding box."""
        if self.packed_voxels:
            return np.frombuffer(self.packed_voxels, np.int32).reshape(-1, 3)
        return np.indices(self.shape).reshape(len(self.shape), -1).T

    def feature_grid(self) -> np.ndarray:
        """The number of the feature at each position; where there is none, the number of features."""
        positions = self.positions
        grid = np.full(positions.max(axis=0) + 1, len(positions), np.int32)
        grid[tuple(positions.T)] = np.arange(len(positions))
        return grid

    def axis(self, name: str, purpose: str) -> int:
        if name not in self.names:
            if len(self.shape) == 1 and (self.packed_voxels or name == "channel"):
                raise InputError(f"{purpose} is for epochs of channels × times, and these samples are flat patterns.")
            raise InputError(
                f'{purpose} needs an axis named {name}. Name the axes in loader_params: "axes": ["channel", "time"].'
            )
        return self.names.index(name)
