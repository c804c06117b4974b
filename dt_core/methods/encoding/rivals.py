"""The models that an encoding job scores, each as the mixes of bands that it may choose among."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dt_core.stimuli.description import UNTRAINED

JOINT, BEST, _WITHOUT = "all", "best", "all but "
_RATIO, _MOST_IN_EVERY_SUBSET = 16.0, 3

type Mix = tuple[float, ...]  # a share for each band


@dataclass(frozen=True)
class Rivals:
    names: tuple[str, ...]  # of the bands: a description, or one of its layers
    sources: tuple[str, ...]
    widths: tuple[int, ...]

    def layers(self) -> dict[str, list[int]]:
        """By description, its trained bands."""
        trained = [band for band, name in enumerate(self.names) if not name.endswith(UNTRAINED)]
        return {
            source: [band for band in trained if self.sources[band] == source] for source in dict.fromkeys(self.sources)
        }

    def alone(self, band: int) -> Mix:
        return tuple(float(other == band) for other in range(len(self.names)))

    def models(self, best_layers: Sequence[int] | None = None) -> dict[str, list[Mix]]:
        """The main one is first. Together, descriptions take part with their `best_layers`."""
        layers, models = self.layers(), dict[str, list[Mix]]()
        chosen = best_layers or [bands[0] for bands in layers.values()]
        mixes = list(self._mixes(chosen)) if len(layers) > 1 else []
        if mixes:
            models[JOINT] = mixes
        for source, bands in layers.items():
            if len(bands) > 1:
                models[f"{source}/{BEST}"] = list(map(self.alone, bands))
        models |= {name: [self.alone(band)] for band, name in enumerate(self.names)}
        for source, band in zip(layers if mixes else (), chosen, strict=False):
            models[without(source)] = [mix for mix in mixes if not mix[band]]
        return models

    def shown(self) -> list[str]:
        return [name for name in self.models() if name not in map(without, self.sources)]

    def on_its_own(self, source: str) -> str:
        bands = self.layers()[source]
        return f"{source}/{BEST}" if len(bands) > 1 else self.names[bands[0]]

    def _mixes(self, bands: Sequence[int]) -> Iterator[Mix]:
        """Sets of the bands: with equal variance, and with one raised or lowered."""
        count, found = len(bands), dict[Mix, None]()
        sizes = range(1, count + 1) if count <= _MOST_IN_EVERY_SUBSET else (1, count - 1, count)
        for some in (list(each) for size in sizes for each in combinations(bands, size)):
            is_varied = count <= _MOST_IN_EVERY_SUBSET or len(some) == count
            for band, ratio in [
                (some[0], 1.0),
                *((band, ratio) for band in some for ratio in (_RATIO, 1 / _RATIO) if is_varied),
            ]:
                mix = np.zeros(len(self.names))
                mix[some] = 1 / np.array(self.widths)[some]
                mix[band] *= ratio
                found[tuple(float(f"{share:.6g}") for share in mix / mix.max())] = None
        return iter(found)


def without(source: str) -> str:
    """The name of the joint model that lacks it."""
    return f"{_WITHOUT}/{source}"
