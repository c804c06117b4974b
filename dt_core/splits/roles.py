"""Which attributes say that samples were recorded together. All that depends on that asks here."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dt_core.names import grouping_names


@dataclass(frozen=True, eq=False)
class Units:
    """The values of an attribute, or of several together."""

    attributes: tuple[str, ...]
    codes: np.ndarray  # per sample, from 0

    @property
    def name(self) -> str:
        return " and ".join(self.attributes)

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def is_contiguous(self) -> bool:
        """Whether nearly each one's samples are adjacent rows."""
        return 1 + int(np.count_nonzero(np.diff(self.codes))) <= 1.1 * self.count


@dataclass(frozen=True, eq=False)
class Order:
    """Samples in time, where neighbours are alike. Groups, if there are any, have one position each."""

    positions: np.ndarray  # per sample
    stretches: np.ndarray  # per sample, counting up in time; a fold takes whole ones
    gap: int  # positions this near to a test sample are not trained on

    def take(self, rows: np.ndarray) -> Order:
        return Order(self.positions[rows], self.stretches[rows], self.gap)

    def near(self, rows: np.ndarray) -> np.ndarray:
        """A mask of the samples within the gap of any of those."""
        taken = np.zeros(self.positions.max() + 2 * self.gap + 2, np.intp)
        taken[self.positions[rows] + self.gap + 1] = 1
        total = np.cumsum(taken)
        return total[self.positions + 2 * self.gap + 1] > total[self.positions]


@dataclass(frozen=True)
class Finding:
    """What the data showed, for the log and the report."""

    evidence: str
    z: float
    consequence: str
    is_warning: bool = False


@dataclass(frozen=True, eq=False)
class Roles:
    """The first four fields are hints, from attributes' names. `structure.py` finds the rest in the data."""

    subjects: tuple[str, ...] = ()
    sessions: tuple[str, ...] = ()
    runs: tuple[str, ...] = ()  # blocks and chunks too
    groupings: tuple[str, ...] = ()  # all of those, and any others such as the file
    whole: Units | None = None  # never divided, in a job that names no groups
    balanced: Units | None = None  # alike, with the same mix of classes in each, which every fold must keep
    inner: Units | None = None  # alike, with one label each, and within the groups
    recurring: tuple[Units, ...] = ()  # on both sides of a split, although they predict the label
    new: Units | None = None  # those of `test_on_new`
    decided: Units | None = None  # those of `decide_by`
    order: Order | None = None
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, attributes: pd.DataFrame) -> Roles:
        names = attributes.columns
        subjects, sessions, runs = (grouping_names(names, kind) for kind in ("subject", "session", "run|block|chunk"))
        return cls(tuple(subjects), tuple(sessions), tuple(runs), tuple(grouping_names(names)))

    @property
    def change_design(self) -> bool:
        return any((self.whole, self.balanced, self.inner, self.recurring, self.order))

    def noting(self, finding: Finding) -> Roles:
        return replace(self, findings=(*self.findings, finding))

    @property
    def visits(self) -> list[str]:
        """Subjects and sessions, within which runs are numbered."""
        return [name for name in self.groupings if name in (*self.subjects, *self.sessions)]

    def dividing(self, attributes: pd.DataFrame, target: str) -> list[str]:
        """The groupings that divide these samples into several groups."""
        others = [name for name in self.groupings if name.casefold() != target.casefold()]
        return [name for name in others if 1 < attributes[name].nunique() < len(attributes)]
