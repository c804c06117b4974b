"""Changes each training batch at random, on the device, inside the compiled step."""

from itertools import combinations, count, product
from typing import Any

import numpy as np
from keras import ops, random

from dt_core.errors import InputError, listing
from dt_core.job.schema import Settings
from dt_core.models.input_spec import InputSpec
from dt_core.splits.targets import Target

_WARPS = ("translate", "rotate", "scale")


class _Seeds(random.SeedGenerator):
    """Counts up from a tensor. Keras's own keeps a variable, which would carry over from one fit to the next."""

    def __init__(self, first: Any) -> None:
        self._first, self._uses = first, count()

    def next(self, ordered: bool = True) -> Any:
        return self._first + ops.convert_to_tensor([next(self._uses), 0], self._first.dtype)


class Augmenter:
    """Mixup and smoothing give each sample several labels, in columns, and share its weight among them."""

    def __init__(self, options: Settings, input_spec: InputSpec, target: Target) -> None:
        self._options = options = {key: value for key, value in options.items() if value and key != "comment"}
        self._input_spec, self._n_classes = input_spec, target.n_outputs
        if "channel_dropout" in options:
            self._channel_axis = input_spec.axis("channel", "channel_dropout")
        if "time_shift" in options:
            self._time_axis = input_spec.axis("time", "time_shift")
            self._shift = round(options["time_shift"] * (input_spec.hz or 0))
            if not 0 < self._shift < input_spec.shape[self._time_axis] / 2:
                raise InputError(
                    'time_shift is in seconds, from one time point to under half the epoch, and needs "times".'
                )
        if warps := [key for key in _WARPS if key in options]:
            self._spatial = np.flatnonzero(np.ptp(input_spec.positions, axis=0))
            if len(self._spatial) not in (2, 3) or {"channel", "time"} & set(input_spec.names):
                raise InputError(f"{listing(warps)} is for images and volumes. For epochs, use time_shift.")

    def __call__(self, inputs: Any, labels: Any, weights: Any, seed: Any) -> tuple[Any, Any, Any]:
        """`seed` is two whole numbers, new for each batch."""
        options, size = self._options, ops.shape(inputs)[0]
        seeds = _Seeds(seed)
        if options.keys() & _WARPS:
            inputs = self._warped(inputs, seeds)
        if "time_shift" in options:
            n_times = self._input_spec.shape[self._time_axis]
            shifts = random.randint((size, 1), -self._shift, self._shift + 1, seed=seeds)
            sources = ops.clip(ops.arange(n_times) + shifts, 0, n_times - 1)
            sources = ops.broadcast_to(self._along(self._time_axis, sources), ops.shape(inputs))
            inputs = ops.reshape(
                ops.take_along_axis(inputs, sources, self._time_axis + 1), (-1, *self._input_spec.shape)
            )
        if "noise" in options:
            inputs += options["noise"] * ops.std(inputs) * random.normal(ops.shape(inputs), seed=seeds)
        if "channel_dropout" in options:
            draws = random.uniform((size, self._input_spec.shape[self._channel_axis]), seed=seeds)
            inputs *= self._along(self._channel_axis, ops.cast(draws >= options["channel_dropout"], "float32"))
        if "label_noise" in options:
            others = ops.cast(random.randint((size,), 0, self._n_classes, seed=seeds), "float32")
            labels = ops.where(random.uniform((size,), seed=seeds) < options["label_noise"], others, labels)
        if not options.keys() & {"mixup", "label_smoothing"}:
            return inputs, labels, weights
        labels, weights = labels[:, None], weights[:, None]
        if "mixup" in options:
            share = random.beta((size, 1), options["mixup"], options["mixup"], seed=seeds)
            share = ops.maximum(share, 1 - share)  # the first label stays the main one
            partners = [ops.roll(values, 1, axis=0) for values in (inputs, labels, weights)]
            inputs = partners[0] + ops.reshape(share, (-1, *[1] * len(self._input_spec.shape))) * (inputs - partners[0])
            labels = ops.hstack([labels, partners[1]])
            weights = ops.hstack([share * weights, (1 - share) * partners[2]])
        if smoothing := options.get("label_smoothing"):
            each = ops.sum(weights, axis=1, keepdims=True) * ops.full((self._n_classes,), smoothing / self._n_classes)
            labels = ops.hstack([labels, ops.zeros_like(each) + ops.arange(self._n_classes, dtype="float32")])
            weights = ops.hstack([(1 - smoothing) * weights, each])
        return inputs, labels, weights

    def _along(self, axis: int, values: Any) -> Any:
        """Samples × one axis, shaped to broadcast over the others."""
        return ops.reshape(values, (-1, *(size if n == axis else 1 for n, size in enumerate(self._input_spec.shape))))

    def _warped(self, inputs: Any, seeds: _Seeds) -> Any:
        """Each feature is read again, by linear interpolation, from where a random map takes its position."""
        size, options, rank = ops.shape(inputs)[0], self._options, len(self._spatial)
        grid = np.pad(self._input_spec.feature_grid().squeeze(), 1, constant_values=len(self._input_spec.positions))
        spacing = np.array(self._input_spec.voxel_size)[self._spatial] if self._input_spec.voxel_size else np.ones(rank)
        centre = (np.array(grid.shape) - 1) / 2

        def drawn(most: float) -> Any:
            return most * random.uniform((size, 1), -1, 1, seed=seeds)

        zoom = 1 + drawn(options.get("scale", 0.0))
        points = [
            zoom * np.float32(row) for row in ((self._input_spec.positions[:, self._spatial] + 1 - centre) * spacing).T
        ]
        for first, second in combinations(range(rank), 2) if "rotate" in options else ():
            angle = drawn(float(np.radians(options["rotate"])))
            cosine, sine, x, y = ops.cos(angle), ops.sin(angle), points[first], points[second]
            points[first], points[second] = cosine * x - sine * y, sine * x + cosine * y
        points = [
            ops.clip(along / float(step) + float(middle) + drawn(options.get("translate", 0.0)), 0, length - 1.001)
            for along, step, middle, length in zip(points, spacing, centre, grid.shape, strict=True)
        ]
        values = ops.pad(ops.reshape(inputs, (-1, len(self._input_spec.positions))), [(0, 0), (0, 1)])
        floors, total = [ops.floor(along) for along in points], 0
        for corner in product((0, 1), repeat=rank):
            place, share = 0, 1.0
            for along, floor, up, length in zip(points, floors, corner, grid.shape, strict=True):
                place = place * length + ops.cast(floor, "int32") + up
                share *= along - floor if up else 1 - (along - floor)
            total += share * ops.take_along_axis(values, ops.take(grid.ravel(), place), axis=1)
        return ops.reshape(total, (-1, *self._input_spec.shape))
