"""An analysis's result: every output table, as a DataFrame made from the stored records."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.errors import InputError
from dt_core.job.rules import METRICS
from dt_core.planning.plan import Plan
from dt_core.report.findings import Findings
from dt_core.results import inspection
from dt_core.results.comparison import Outline, outline_of
from dt_core.results.places import place_columns
from dt_core.results.provenance import provenance
from dt_core.results.summary import Score, all_scores, by_loop, group_table, null_table, summary_table
from dt_core.stats import metrics
from dt_core.stats.scoring import MEAN_OF_DIRECTIONS, iteration_score
from dt_core.tasks.fits import FitRecord, NullRecord, PatternRecord
from dt_core.tasks.keeping import KeptFit, ModelRecord
from dt_core.tasks.transfer import Pretrained
from dt_core.tasks.workload import best_of


class Result:
    """`patterns` is called if that table is wanted; it may have to fit a model."""

    def __init__(
        self, plan: Plan, records: Sequence[Any], inputs: Sequence[Path], patterns: Callable[[], list[PatternRecord]]
    ) -> None:
        self._plan, self._inputs, self.pattern_records = plan.without_data(), inputs, patterns
        self._fits = [record for record in records if isinstance(record, FitRecord)]
        self._nulls = [record for record in records if isinstance(record, NullRecord)]
        self._kept = [fit for fit in self._fits if isinstance(fit, KeptFit)]
        self._models = [record for record in records if isinstance(record, ModelRecord)]
        self.name, self.job, self.classes = plan.name, plan.job, plan.classes
        self.files: list[Path] = []

    def __repr__(self) -> str:
        return f"Result {self.name!r}\n{self.summary.to_string(index=False)}"

    @cached_property
    def warnings(self) -> list[str]:
        true = Counter(warning for fit in self._fits for warning in fit.warnings)
        permuted = sum((Counter(record.warnings) for record in self._nulls), Counter[str]())
        starts = [loop.start for loop in self._plan.loops if isinstance(loop.start, Pretrained)]
        return [
            *dict.fromkeys(f"In pretraining: {warning}" for start in starts for warning in start.warnings),
            *dict.fromkeys(f"In a saved model: {warning}" for model in self._models for warning in model.warnings),
            *(f"In {count} of {len(self._fits)} fits: {warning}" for warning, count in true.items()),
            *(f"In {count} fits to permuted labels: {warning}" for warning, count in permuted.items()),
        ]

    @cached_property
    def summary(self) -> pd.DataFrame:
        return summary_table(self._scores, self.group)

    @property
    def tested_samples(self) -> list[int]:
        """Their rows as loaded."""
        tests = ((loop, split.test) for loop in self._plan.loops for folds in loop.splits for split in folds)
        return sorted({row for loop, test in tests for row in loop.part.attributes.index[test].tolist()})

    @property
    def headline(self) -> pd.DataFrame:
        """The summary's rows for the job's `metric`."""
        return self.summary[self.summary["metric"] == self._plan.metrics[0]]

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The report's, by name. A notebook shows each inline, and its `figure` is matplotlib's."""
        from dt_core.report.pages import plates

        return {plate.name: plate for plate in plates(self.findings)}

    @cached_property
    def findings(self) -> Findings:
        return Findings(self.name, self.job, self._for_report)

    def _for_report(self, name: str) -> pd.DataFrame | None:
        """Patterns cost a fit, so a job that writes files and leaves them out goes without."""
        asked = self.job.get("output", {}).get("output_file_types", ["all"])
        is_left_out = name == "patterns" and not {"all", "patterns"} & set(asked)
        return getattr(self, name) if name in self._plan.tables and not is_left_out else None

    @cached_property
    def group(self) -> pd.DataFrame:
        return group_table(self._plan, self._scores)

    @cached_property
    def null(self) -> pd.DataFrame:
        return null_table(self._scores)

    @cached_property
    def outline(self) -> Outline:
        return outline_of(self._plan, self._fits, self._scores)

    @cached_property
    def acc_summary(self) -> pd.DataFrame:
        return pd.DataFrame(self._fit_columns(fit) | self._fit_scores(fit) for fit in self._fits)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        tables = []
        for loop, fits in by_loop(self._plan, self._fits):
            fields = ("rows", "true", "predicted", "scores")
            rows, true, predicted, scores = (np.concatenate([getattr(fit, name) for fit in fits]) for name in fields)
            names = pd.DataFrame(map(self._fit_columns, fits))
            table = names.loc[names.index.repeat([len(fit.rows) for fit in fits])].reset_index(drop=True)
            scored_as = np.empty(len(loop.design.labels), object)
            for view in loop.views:
                scored_as[view.mask] = view.name
            if classes := loop.design.classes:
                true, predicted = pd.Index(classes)[true], pd.Index(classes)[predicted]
            table = table.assign(
                loop=scored_as[rows], sample=loop.part.attributes.index[rows], true=true, predicted=predicted
            )
            tables.append(
                pd.concat([table, pd.DataFrame(scores, columns=[f"score_{name}" for name in classes])], axis=1)
            )
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Counts summed over iterations and folds."""
        rows = []
        for loop, fits in by_loop(self._plan, self._fits):
            classes = loop.design.classes
            for view in (view for view in loop.views if classes and view.direction != MEAN_OF_DIRECTIONS):
                cells = [fold.true * len(classes) + fold.predicted for fold in view.folds([fit.tested for fit in fits])]
                counts = np.bincount(np.concatenate(cells), minlength=len(classes) ** 2).reshape(len(classes), -1)
                rows += [
                    loop.columns(view.name, view.direction)
                    | {"true": classes[true], "predicted": classes[said], "count": n}
                    for (true, said), n in np.ndenumerate(counts)
                ]
        return pd.DataFrame(rows)

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._class_rows(lambda fit: fit.scores.T)

    @cached_property
    def labels(self) -> pd.DataFrame:
        return self._class_rows(lambda fit: fit.true == np.arange(fit.scores.shape[1])[:, None])

    @cached_property
    def history(self) -> pd.DataFrame:
        names = ["loss", "accuracy", "val_loss", "val_accuracy"] if self.classes else ["loss", "val_loss"]
        rows = [
            self._fit_columns(fit) | {"epoch": epoch} | dict(zip(fit.history, values, strict=True))
            for fit in self._fits
            for epoch, values in enumerate(zip(*fit.history.values(), strict=True))
        ]
        return pd.DataFrame(rows, columns=[*self._fit_columns(self._fits[0]), "epoch", *names])

    @cached_property
    def tuning(self) -> pd.DataFrame:
        return pd.DataFrame(
            self._fit_columns(fit) | recipe.choice | {"inner_score": score, "chosen": int(number == best)}
            for fit in self._fits
            for best in [best_of(self._plan, fit.inner_scores)]
            for number, (recipe, score) in enumerate(zip(self._plan.recipes, fit.inner_scores or [np.nan], strict=True))
        )

    @cached_property
    def patterns(self) -> pd.DataFrame:
        if not self._plan.has_patterns:
            raise InputError("only linear models have patterns.")
        tables = []
        for loop, (record,) in by_loop(self._plan, self.pattern_records()):
            names = [f"pattern_{name}" for name in loop.design.classes] or ["pattern"]
            values = dict(zip(names, record.patterns.astype(np.float32).T, strict=True))
            tables.append(pd.DataFrame(loop.columns() | place_columns(loop.part.layout) | values))
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def saliency(self) -> pd.DataFrame:
        return inspection.saliency_table(self._plan, self._inspected("saliency"))

    @cached_property
    def saliency_checks(self) -> pd.DataFrame:
        return inspection.saliency_checks(self._plan, self._inspected("saliency"))

    def saliency_of(self, loop: int) -> np.ndarray:
        """Features × the map and its two controls."""
        own = self._plan.loops[loop].columns()
        rows = self.saliency[(self.saliency[list(own)] == pd.Series(own)).all(axis=1)]
        return rows[["saliency", *inspection.CONTROLS]].to_numpy()

    @cached_property
    def activations(self) -> dict[str, pd.DataFrame]:
        return inspection.activation_tables(self._plan, self._inspected("activations"))

    @cached_property
    def model_files(self) -> dict[tuple[int, ...], np.ndarray]:
        """The bytes of each saved model: by loop, or by loop, iteration and fold."""
        files: dict[tuple[int, ...], np.ndarray] = {(model.loop,): model.archive for model in self._models}
        return files | {(fit.loop, fit.iteration, fit.fold): fit.archive for fit in self._kept if fit.archive.size}

    @property
    def devices(self) -> list[str]:
        return sorted({fit.device for fit in self._fits} or {self._plan.learner.device})

    def _inspected(self, key: str) -> list[KeptFit]:
        if key not in self._plan.settings:
            raise InputError(f'this needs a network, and "{key}" in the analysis.')
        return self._kept

    @cached_property
    def timestamps(self) -> pd.DataFrame:
        return self._times_of(self._fits)

    def _times_of(self, fits: Sequence[Any]) -> pd.DataFrame:
        return pd.DataFrame(
            self._fit_columns(fit)
            | {
                "started": datetime.fromtimestamp(fit.started, UTC).isoformat(timespec="milliseconds"),
                "seconds": round(fit.seconds, 4),
            }
            for fit in fits
        )

    @cached_property
    def metadata(self) -> pd.DataFrame:
        entries = [
            *provenance(self._plan, self._inputs, self.devices),
            *(("warning", warning) for warning in self.warnings),
        ]
        return pd.DataFrame([(key, str(value)) for key, value in entries], columns=["key", "value"])

    @cached_property
    def _scores(self) -> list[Score]:
        return all_scores(self._plan, self._fits, self._nulls)

    def _fit_columns(self, fit: Any) -> dict[str, Any]:
        return self._plan.loops[fit.loop].columns(direction=getattr(fit, "direction", "")) | {
            "iteration": fit.iteration,
            "fold": fit.fold,
        }

    def _fit_scores(self, fit: FitRecord) -> dict[str, Any]:
        names = ("accuracy", "balanced_accuracy") if self.classes else METRICS["regress_over"]
        row: dict[str, Any] = {
            "held_out": fit.held_out or None,
            "n_train": fit.n_train,
            "n_val": fit.n_val,
            "n_test": len(fit.rows),
        }
        row |= {name: float(iteration_score(name, [fit.tested])) for name in names}
        if self.classes:
            row["loss"] = metrics.log_loss(fit.true, fit.scores) if fit.are_probabilities else np.nan
        return row | {f"train_{names[0]}": fit.train_score, f"val_{names[0]}": fit.val_score}

    def _class_rows(self, values_of: Callable[[FitRecord], np.ndarray]) -> pd.DataFrame:
        """DeLINEATE's layout: a row per class per fit, test samples across."""
        names = [
            (number, fit.loop, self.classes.index(name))
            for number, fit in enumerate(self._fits)
            for name in self._plan.loops[fit.loop].design.classes
        ]
        values = np.full((len(names), max(len(fit.rows) for fit in self._fits)), np.nan)
        blocks = np.split(values, np.cumsum([fit.scores.shape[1] for fit in self._fits])[:-1])
        for block, fit in zip(blocks, self._fits, strict=True):
            block[:, : len(fit.rows)] = values_of(fit)
        across = pd.DataFrame(values).add_prefix("test_")
        return pd.concat([pd.DataFrame(names, columns=["fit", "loop", "class"]), across], axis=1)
