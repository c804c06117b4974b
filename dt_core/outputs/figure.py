"""A figure with its caption, and the look that all figures share."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib
from matplotlib.figure import Figure as MatplotlibFigure

# Okabe & Ito's colours, which stay apart under every common kind of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
BLUE, RED, GREY = COLOURS[0], COLOURS[1], "#777777"
MOST_PANELS = 12
_STYLE: Any = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # placing it automatically measures every tick
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.4,
    "image.interpolation": "none",
    "svg.fonttype": "none",
    "svg.hashsalt": "delineate",  # the same result gives the same bytes
    "text.parse_math": False,  # a class may be called $1
    "text.usetex": False,
}


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw the text
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        yield


@dataclass(frozen=True)
class Figure:
    """`figure` is matplotlib's. A notebook shows this inline."""

    name: str
    title: str
    caption: str
    figure: MatplotlibFigure

    @cached_property
    def svg(self) -> str:
        with house_style():
            self.figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
        return text.getvalue()

    @property
    def is_wide(self) -> bool:
        return self.figure.get_figwidth() > 5.5

    def _repr_svg_(self) -> str:
        return self.svg


def panels(
    titles: Sequence[str], size: tuple[float, float] = (4.6, 3.2), **options: Any
) -> tuple[MatplotlibFigure, list[Any]]:
    """Up to MOST_PANELS, in rows of at most four."""
    count = min(len(titles), MOST_PANELS)
    across = 2 if count == 2 else 3 if count in (3, 5, 6, 9) else min(count, 4)
    width, down = min(size[0], 9.6 / across), -(-count // across)
    figure = MatplotlibFigure((width * across, down * size[1] * max(width / size[0], 0.7)), layout="constrained")
    grid = figure.subplots(down, across, squeeze=False, **options).ravel()
    for axes, title in zip(grid[:count], titles, strict=False):
        axes.set_title(short(title, int(width * 12)))
    for axes in grid[count:]:
        axes.remove()
    for axes in grid[max(count - across, 0) : count]:
        axes.tick_params(labelbottom=True)
    return figure, list(grid[:count])


def first_few(count: int) -> str:
    return f" The first {MOST_PANELS} of {count} are shown." if count > MOST_PANELS else ""


def short(name: object, most: int = 22) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def name_ticks(axis: Any, names: Sequence[object], most: int = 30) -> None:
    """For things at 0, 1, 2 and so on. Of many, only some are named."""
    step = -(-len(names) // most)
    labels = [short(name) for name in names[::step]]
    room = 12 * axis.get_figure().get_figwidth() / axis.axes.get_gridspec().ncols - 10  # in letters
    crowded = axis.axis_name == "x" and len(labels) * (max(map(len, labels)) + 1) > room
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(range(0, len(names), step), labels, **slant)
