"""What a report is made from, whether the result is in memory or in files."""

import copy
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import pandas as pd

from dt_core.errors import InputError, counted, listing
from dt_core.job.reading import set_path
from dt_core.job.schema import Settings

TABLES = ("summary", "metadata", "group", "acc_summary", "predictions", "confusion", "null", "history", "patterns")
TABLES_OF_SOME = ("map", "clusters", "saliency", "saliency_checks", "irf", "irf_surface", "coefficients", "ablation")
TAGS = ("contrast", "direction", "response")
_PLAIN_UNITS = ("subject", "participant", "patient", "session", "run")
METRIC_NAMES = {
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
    "auc": "area under the ROC curve",
    "r2": "R²",
    "mae": "mean absolute error",
    "pearson_r": "correlation",
    "mse": "mean squared error",
    "log_likelihood": "log-likelihood",
}


@dataclass(frozen=True, eq=False)
class Findings:
    name: str
    job: Settings
    read: Callable[[str], pd.DataFrame | None]
    _tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def __getitem__(self, name: str) -> pd.DataFrame:
        """Empty if the result has no such table."""
        if name not in self._tables:
            self._tables[name] = pd.DataFrame() if (table := self.read(name)) is None else table
        return self._tables[name]

    @property
    def settings(self) -> Settings:
        return self.job.get("analysis", {})

    @property
    def job_as_run(self) -> Settings:
        """With no value standing where `tune` chose one."""
        job = copy.deepcopy(self.job)
        for path in self.settings.get("tune", ()):
            with suppress(InputError):
                set_path(job, path, "tuned")
        return job

    @property
    def metric(self) -> str:
        return self["summary"]["metric"].iloc[0]

    @property
    def metric_label(self) -> str:
        return METRIC_NAMES[self.metric][0].upper() + METRIC_NAMES[self.metric][1:]

    @property
    def unit(self) -> str:
        """What the loop values are."""
        return self.settings.get("score_by") or self.settings.get("loop_over") or "loop value"

    def units(self, count: int) -> str:
        return counted(count, self.unit) if self.unit in _PLAIN_UNITS else f"{count} values of {self.unit}"

    @property
    def scores(self) -> pd.DataFrame:
        return self["summary"][self["summary"]["metric"] == self.metric]

    @property
    def headline(self) -> pd.DataFrame:
        """The rows across loop values if there are any, and the mean of two directions first."""
        across = self.scores[is_group(self.scores)]
        rows = across if len(across) else self.scores
        return (
            rows.sort_values("direction", key=lambda names: names != "mean", kind="stable")
            if "direction" in rows
            else rows
        )

    @property
    def is_second_look(self) -> bool:
        return any(warning.startswith("This is look") for warning in self.facts("warning"))

    def facts(self, pattern: str) -> list[str]:
        table = self["metadata"]
        return table["value"][table["key"].str.fullmatch(pattern)].astype(str).tolist() if len(table) else []


def is_group(table: pd.DataFrame) -> pd.Series:
    return table["loop"].astype(str).str.fullmatch("group(/.*)?")


def tags_of(table: pd.DataFrame) -> list[str]:
    return [name for name in TAGS if name in table]


def by_tags(table: pd.DataFrame, *also: str) -> dict[str, pd.DataFrame]:
    """The table cut by contrast, direction and response, under a label for each part."""
    if not (names := [*also, *tags_of(table)]):
        return {"": table} if len(table) else {}
    return {
        ", ".join(str(part) for part in key if part != "all"): rows for key, rows in table.groupby(names, sort=False)
    }


def in_words(value: object) -> str:
    """A job's value for a sentence."""
    if isinstance(value, dict):
        return "; ".join(f"{key} {in_words(item)}" for key, item in value.items() if key not in ("comment", "step"))
    if isinstance(value, list):
        return listing(map(in_words, value))
    return value if isinstance(value, str) else json.dumps(value)
