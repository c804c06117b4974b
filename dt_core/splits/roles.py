"""Which attributes say that samples were recorded together. All that depends on that asks here."""

from dataclasses import dataclass

import pandas as pd

from dt_core.names import grouping_names


@dataclass(frozen=True)
class Roles:
    """Each field lists attributes."""

    subjects: tuple[str, ...] = ()
    sessions: tuple[str, ...] = ()
    runs: tuple[str, ...] = ()  # blocks and chunks too
    groupings: tuple[str, ...] = ()  # all of those, and any others such as the file

    @classmethod
    def of(cls, attributes: pd.DataFrame) -> Roles:
        names = attributes.columns
        subjects, sessions, runs = (grouping_names(names, kind) for kind in ("subject", "session", "run|block|chunk"))
        return cls(tuple(subjects), tuple(sessions), tuple(runs), tuple(grouping_names(names)))

    @property
    def visits(self) -> list[str]:
        """Subjects and sessions, within which runs are numbered."""
        return [name for name in self.groupings if name in (*self.subjects, *self.sessions)]

    def dividing(self, attributes: pd.DataFrame, target: str) -> list[str]:
        """The groupings that divide these samples into several groups."""
        others = [name for name in self.groupings if name.casefold() != target.casefold()]
        return [name for name in others if 1 < attributes[name].nunique() < len(attributes)]
