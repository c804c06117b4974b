"""What a report must know of a result beyond its job and tables. The metadata table holds it, a row to a fact."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

# Fields with a row for each item, and the key of those rows.
_LISTS = {
    "reading": "reading",
    "reading_warnings": "reading_warning",
    "findings": "finding",
    "undefined": "undefined",
    "warnings": "warning",
}


@dataclass(frozen=True)
class Facts:
    version: str = ""  # of the toolbox
    model: str = ""
    classes: list[str] = field(default_factory=list)
    affine: list[list[float]] | None = None
    is_in_mni: int = 0
    sensors: str = ""  # JSON: by channel, where it lies on a head of radius 1 seen from above, and its type
    patterns_of_power: int = 0  # and not of the values themselves
    group_effect: str = ""  # what a map's group test tested, if not the mean; it completes "The score"
    permutations: int = 0  # of the first loop value
    permuted: str = ""  # what they moved, as a phrase
    smallest_p: float = 0.0  # that they could give
    kept_whole: str = ""  # the groups that were found in the data
    contiguous: int = 0  # how many sub-analyses had contiguous test sets
    folds: int = 0  # the fewest in an iteration
    findings: list[str] = field(default_factory=list)  # the evidence for those
    reading: list[str] = field(default_factory=list)  # what was dropped or assumed while reading the data
    reading_warnings: list[str] = field(default_factory=list)
    undefined: list[str] = field(default_factory=list)  # why a score is NA
    holdout_look: int = 0  # 1 for the first test on a holdout
    warnings: list[str] = field(default_factory=list)

    def rows(self) -> Iterator[tuple[str, object]]:
        yield "delineate-toolbox", self.version
        for key, value in vars(self).items():
            if value and key not in ("version", "classes", *_LISTS):
                yield key, value
        yield from ((f"class_{number}", name) for number, name in enumerate(self.classes))
        yield from ((key, item) for name, key in _LISTS.items() for item in getattr(self, name))

    @classmethod
    def from_table(cls, metadata: pd.DataFrame) -> Self:
        rows = [(key, str(value)) for key, value in metadata.itertuples(index=False)]
        values = dict(rows)
        return cls(
            version=values.get("delineate-toolbox", ""),
            model=values.get("model", ""),
            classes=[value for key, value in rows if key.startswith("class_")],
            affine=json.loads(values.get("affine", "null")),
            is_in_mni=int(values.get("is_in_mni", 0)),
            sensors=values.get("sensors", ""),
            patterns_of_power=int(values.get("patterns_of_power", 0)),
            group_effect=values.get("group_effect", ""),
            permutations=int(values.get("permutations", 0)),
            permuted=values.get("permuted", ""),
            smallest_p=float(values.get("smallest_p", 0)),
            kept_whole=values.get("kept_whole", ""),
            contiguous=int(values.get("contiguous", 0)),
            folds=int(values.get("folds", 0)),
            holdout_look=int(values.get("holdout_look", 0)),
            **{name: [value for key, value in rows if key == own] for name, own in _LISTS.items()},
        )
