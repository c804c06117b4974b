"""The unit of work: small to send, free of side effects, and named by what it computes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class Task(ABC):
    loop: int  # the index of its sub-analysis

    kind: ClassVar[str]
    record: ClassVar[type]  # a dataclass of arrays and JSON values, which the store can keep

    @property
    def name(self) -> str:
        """From every field, so that tasks which differ in any way never share a stored record."""
        parts = [self.kind]
        for field, value in vars(self).items():
            if value is True:
                parts.append(field)
            elif value is not False and value != "":
                parts.append(str(value))
        return "-".join(parts)

    @abstractmethod
    def run(self, shared: Any, /) -> Any:
        """Returns its record. `shared` is what `Plan.load` gave for its sub-analysis."""
