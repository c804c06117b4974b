"""An analysis, laid out in full before anything is trained."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dt_core.data.parts import Part
from dt_core.job.schema import Settings
from dt_core.learner import Learner
from dt_core.splits.design import Design
from dt_core.splits.schemes import Scheme, Split


@dataclass(frozen=True, eq=False)
class Loop:
    """One value of `loop_over`."""

    index: int
    part: Part
    design: Design
    splits: list[list[Split]]  # by iteration, then fold
    scaling_pools: np.ndarray | None
    scored: dict[str, np.ndarray]  # by the name it has in the summary, a mask of the samples scored together


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    job: Settings  # with every default filled in
    loops: list[Loop]
    learner: Learner
    scheme: Scheme
    layers: list[tuple[str, str, int]]

    @property
    def settings(self) -> Settings:
        return self.job["analysis"]

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.loops[0].design.classes

    @property
    def n_fits(self) -> int:
        return sum(len(folds) for loop in self.loops for folds in loop.splits)

    def without_data(self) -> "Plan":
        """A copy that a result can keep without holding samples in memory."""
        loops = [replace(loop, part=replace(loop.part, matrix=_released)) for loop in self.loops]
        return replace(self, loops=loops)


def _released() -> np.ndarray:
    raise RuntimeError("a result does not hold its samples")
