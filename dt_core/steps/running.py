"""Runs fitted steps on the sides of a split. Of several inputs, each gets its own fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from dt_core.data.parts import Layout, has_values
from dt_core.errors import InputError, located
from dt_core.steps.fitted import FittedStep, Side, StepInputs, Transform, transform_named

type Appraisal = Callable[[], dict[str, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Outcome:
    sides: list[Side]
    layout: Layout
    transforms: list[Transform]
    appraisals: list[Appraisal]


def layout_after(steps: Sequence[FittedStep], layout: Layout, inputs: StepInputs, n_train: int) -> Layout:
    for step in steps:
        if layout.inputs and not step.joins_inputs:
            layouts = {}
            for name, (_, own) in layout.inputs.items():
                with located(name):
                    layouts[name] = step.layout_after(own, inputs, n_train) if step.get("input", name) == name else own
            layout = Layout.of_inputs(layouts)
        else:
            layout = step.layout_after(layout, inputs, n_train)
        n_train //= step.trials_per_sample
    return layout


def run_steps(
    steps: Sequence[FittedStep], sides: list[Side], layout: Layout, inputs: StepInputs, rng: np.random.Generator
) -> Outcome:
    """The sides are training, validation, test and unlabelled samples, as far as there are any."""
    transforms, appraisals = [], list[Appraisal]()
    for step in steps:
        sides = [*(step.resample(side, inputs, rng) for side in sides[:3]), *sides[3:]]
        train = replace(sides[0], unlabelled=sides[3].values) if len(sides) > 3 else sides[0]
        own = replace(inputs, seed=int(rng.integers(2**31))) if step.trains_network else inputs
        fit = _fit_to_each if layout.inputs and not step.joins_inputs else _fit
        transform, first, layout = fit(step, train, layout, own)
        if transform:
            appraisals += [partial(transform.appraise, train, sides[2])] if step.trains_network else []
            others = [transform(side.values, side.confounds) if len(side.rows) else first[:0] for side in sides[1:]]
            sides = [replace(side, values=values) for side, values in zip(sides, [first, *others], strict=True)]
            sides[0] = transform.extended(sides[0])
            transforms.append(transform)
    return Outcome(sides, layout, transforms, appraisals)


def _fit(
    step: FittedStep, train: Side, layout: Layout, inputs: StepInputs
) -> tuple[Transform | None, np.ndarray, Layout]:
    """Also what it makes of the training values, and their layout."""
    transform = step.fit(train, layout, inputs)
    values = transform(train.values, train.confounds) if transform else train.values
    return (
        transform,
        values,
        step.layout_left(layout, inputs, transform, values.shape[1]) if step.replaces_features else layout,
    )


def _fit_to_each(
    step: FittedStep, train: Side, layout: Layout, inputs: StepInputs
) -> tuple[Transform | None, np.ndarray, Layout]:
    transforms, layouts, blocks = [], {}, []
    for name, (columns, own) in layout.inputs.items():
        rows = has_values(train.values[:, columns])
        side = train.take(rows, columns)
        with located(name):
            if len(np.unique(side.labels)) < min(2, inputs.target.n_outputs) or not rows.any():
                raise InputError("too few samples of a training set have this input.")
            transform, values, layouts[name] = (
                _fit(step, side, own, inputs) if step.get("input", name) == name else (None, side.values, own)
            )
        transforms.append(transform)
        blocks.append(_among_missing(values, rows))
    edges = np.array([0, *(columns.stop for columns, _ in layout.inputs.values())])
    both = ByInput(transforms, edges, np.array([block.shape[1] for block in blocks]))
    return both if any(transforms) else None, np.hstack(blocks), Layout.of_inputs(layouts)


def _among_missing(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    filled = np.full((len(rows), values.shape[1]), np.nan, np.result_type(values.dtype, np.float32))
    filled[rows] = values
    return filled


@dataclass(frozen=True, eq=False)
class ByInput(Transform):
    transforms: list[Transform | None]
    edges: np.ndarray  # of each input's columns
    widths: np.ndarray  # afterwards

    @property
    def reads_confounds(self) -> bool:
        return any(own.reads_confounds for own in self.transforms if own)

    @property
    def needs_all_samples(self) -> bool:
        return any(own.needs_all_samples for own in self.transforms if own)

    def __call__(self, values: np.ndarray, confounds: np.ndarray) -> np.ndarray:
        blocks = np.split(values, self.edges[1:-1], axis=1)
        for number, (transform, block, width) in enumerate(zip(self.transforms, blocks, self.widths, strict=True)):
            if transform:
                rows = has_values(block)
                blocks[number] = _among_missing(
                    transform(block[rows], confounds[rows]) if rows.any() else np.empty((0, width)), rows
                )
        return np.hstack(blocks)

    def arrays(self) -> dict[str, np.ndarray]:
        names = np.array([type(own).__name__ if own else "" for own in self.transforms])
        inner = {
            f"{n}.{key}": value for n, own in enumerate(self.transforms) if own for key, value in own.arrays().items()
        }
        return {"names": names, "edges": self.edges, "widths": self.widths, **inner}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], code: dict[str, Any]) -> Self:
        return cls(
            [
                saved_transform(name, n, arrays, code) if name else None
                for n, name in enumerate(arrays["names"].tolist())
            ],
            arrays["edges"],
            arrays["widths"],
        )


def saved_transform(name: str, number: int, arrays: dict[str, np.ndarray], code: dict[str, Any]) -> Transform:
    """From the arrays whose keys start with its number."""
    own = {key.partition(".")[2]: value for key, value in arrays.items() if key.startswith(f"{number}.")}
    return transform_named(name).from_arrays(own, code)
