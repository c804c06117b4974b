"""The continuous data behind a file's epochs, so that a filter need not start and stop at each one's edges."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dt_core.machine import row_blocks


@dataclass(frozen=True, eq=False)
class Recording:
    read: Callable[[Sequence[str]], np.ndarray]  # those channels × time points
    times: np.ndarray  # of an epoch as it was cut
    starts: np.ndarray  # each epoch's first time point
    breaks: np.ndarray  # the time points at which good data begins or ends, the recording's own ends included

    def with_margins(self, channels: Sequence[str], margin: int) -> Iterator[np.ndarray]:
        """Blocks of epochs × channels × times, with that many more time points on either side."""
        values, length = self.read(channels), len(self.times)
        after = np.searchsorted(self.breaks, self.starts, "right")
        ends = np.searchsorted(self.breaks, self.starts + length)
        firsts = np.maximum(self.breaks[after - 1], self.starts - margin)
        stops = np.minimum(self.breaks[ends], self.starts + length + margin)
        for block in row_blocks(len(self.starts), len(channels) * (length + 2 * margin)):
            yield np.stack(
                [
                    mirrored(values[:, first:stop], margin - (start - first), start + length + margin - stop)
                    for start, first, stop in zip(self.starts[block], firsts[block], stops[block], strict=True)
                ]
            )


def mirrored(values: np.ndarray, before: int, after: int) -> np.ndarray:
    """Extended along the last axis with no step and no kink, where there is no more data."""
    if not before + after:
        return values
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(before, after)], "reflect", reflect_type="odd")
