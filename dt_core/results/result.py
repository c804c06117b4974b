"""An analysis's result: every output table, as a DataFrame made from the stored records."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from dt_core.execution.plan import Plan
from dt_core.execution.tasks import FitRecord
from dt_core.results.provenance import provenance
from dt_core.results.summary import by_loop, summary_table
from dt_core.stats import metrics

_FIT_COLUMNS = ["loop", "iteration", "fold"]
_HISTORY_COLUMNS = ["loss", "accuracy", "val_loss", "val_accuracy"]


class Result:
    def __init__(self, plan: Plan, records: Sequence[FitRecord], inputs: Sequence[Path]) -> None:
        self._plan, self._records, self._inputs = plan.without_data(), records, inputs
        self.name, self.job, self.classes = plan.name, plan.job, plan.classes
        self.files: list[Path] = []

    def __repr__(self) -> str:
        return f"Result {self.name!r}\n{self.summary.to_string(index=False)}"

    @cached_property
    def warnings(self) -> list[str]:
        counts = Counter(warning for record in self._records for warning in record.warnings)
        return [f"In {count} of {len(self._records)} fits: {warning}" for warning, count in counts.items()]

    @cached_property
    def summary(self) -> pd.DataFrame:
        return summary_table(self._plan, self._records)

    @cached_property
    def acc_summary(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                **dict(zip(_FIT_COLUMNS, self._fit_name(fit), strict=True)),
                "held_out": fit.held_out or None,
                "n_train": fit.n_train,
                "n_val": fit.n_val,
                "n_test": len(fit.rows),
                "accuracy": float(metrics.accuracy(fit.true, fit.predicted)),
                "balanced_accuracy": float(metrics.balanced_accuracy(fit.true, fit.predicted, len(self.classes))),
                "loss": metrics.log_loss(fit.true, fit.scores) if fit.are_probabilities else np.nan,
                "train_accuracy": fit.train_accuracy,
                "val_accuracy": fit.val_accuracy,
            }
            for fit in self._records
        )

    @cached_property
    def predictions(self) -> pd.DataFrame:
        classes, tables = pd.Index(self.classes), []
        for loop, fits in by_loop(self._plan, self._records):
            sizes = [len(fit.rows) for fit in fits]
            rows, scores = (np.concatenate([getattr(fit, field) for fit in fits]) for field in ("rows", "scores"))
            scored_as = np.empty(len(loop.design.labels), object)
            for name, scored in loop.scored.items():
                scored_as[scored] = name
            columns = {
                "loop": scored_as[rows],
                "iteration": np.repeat([fit.iteration for fit in fits], sizes),
                "fold": np.repeat([fit.fold for fit in fits], sizes),
                "sample": loop.part.attributes.index[rows],
                "true": classes[np.concatenate([fit.true for fit in fits])],
                "predicted": classes[np.concatenate([fit.predicted for fit in fits])],
            }
            tables.append(pd.DataFrame(columns | {f"score_{name}": scores[:, c] for c, name in enumerate(classes)}))
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Counts summed over iterations and folds."""
        loops = [name for loop in self._plan.loops for name in loop.scored]
        cells = pd.MultiIndex.from_product([loops, self.classes, self.classes], names=["loop", "true", "predicted"])
        return self.predictions.value_counts(list(cells.names)).reindex(cells, fill_value=0).reset_index()

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._class_rows(lambda fit: fit.scores.T)

    @cached_property
    def labels(self) -> pd.DataFrame:
        return self._class_rows(lambda fit: fit.true == np.arange(len(self.classes))[:, None])

    @cached_property
    def history(self) -> pd.DataFrame:
        rows = [
            (
                *self._fit_name(fit),
                epoch,
                *(fit.history[n][epoch] if n in fit.history else np.nan for n in _HISTORY_COLUMNS),
            )
            for fit in self._records
            for epoch in range(len(fit.history.get("loss", ())))
        ]
        return pd.DataFrame(rows, columns=[*_FIT_COLUMNS, "epoch", *_HISTORY_COLUMNS])

    @cached_property
    def timestamps(self) -> pd.DataFrame:
        rows = [
            (
                *self._fit_name(fit),
                datetime.fromtimestamp(fit.started, UTC).isoformat(timespec="milliseconds"),
                round(fit.seconds, 4),
            )
            for fit in self._records
        ]
        return pd.DataFrame(rows, columns=[*_FIT_COLUMNS, "started", "seconds"])

    @cached_property
    def metadata(self) -> pd.DataFrame:
        entries = [*provenance(self._plan, self._inputs), *(("warning", warning) for warning in self.warnings)]
        return pd.DataFrame([(key, str(value)) for key, value in entries], columns=["key", "value"])

    def _fit_name(self, fit: FitRecord) -> tuple[str, int, int]:
        return self._plan.loops[fit.loop].part.name, fit.iteration, fit.fold

    def _class_rows(self, values_of: Callable[[FitRecord], np.ndarray]) -> pd.DataFrame:
        """DeLINEATE's layout: a row per class per fit, test samples across."""
        n_fits, n_classes = len(self._records), len(self.classes)
        values = np.full((n_fits, n_classes, max(len(fit.rows) for fit in self._records)), np.nan)
        for block, fit in zip(values, self._records, strict=True):
            block[:, : len(fit.rows)] = values_of(fit)
        names = {
            "fit": np.repeat(np.arange(n_fits), n_classes),
            "loop": np.repeat([fit.loop for fit in self._records], n_classes),
            "class": np.tile(np.arange(n_classes), n_fits),
        }
        across = pd.DataFrame(values.reshape(n_fits * n_classes, -1)).add_prefix("test_")
        return pd.concat([pd.DataFrame(names), across], axis=1)
