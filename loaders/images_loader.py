"""Pictures, one sample to a file: PNG, JPEG, TIFF, BMP and WebP."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dt_core.data.images import AXES, as_sample, read_picture
from dt_core.errors import InputError, note

_USUAL_SIDE, _LONGEST_SIDE = 256, 4096


def load_images(
    path: str, size: int | Sequence[int] | None = None, grey: bool = False
) -> tuple[np.ndarray, dict[str, Any], dict[str, Any]]:
    """`size` is one number for a square, or [height, width], in pixels."""
    picture = read_picture(Path(path)).convert("L" if grey else "RGB")
    sides = [*size] if isinstance(size, Sequence) else [size or 0] * 2
    if size is None:
        if (scale := min(1, _USUAL_SIDE / min(picture.size))) < 1:
            note(
                f'Large pictures are scaled down to {_USUAL_SIDE} pixels on their shorter side. For more, give "size".'
            )
        sides = [round(scale * picture.height), round(scale * picture.width)]
    elif len(sides) != 2 or not all(type(side) is int and 0 < side <= _LONGEST_SIDE for side in sides):
        raise InputError(f'"size" is in pixels, up to {_LONGEST_SIDE}, as in 64 or [48, 64].')
    return as_sample(picture, (sides[0], sides[1]))[None], {}, {"names": AXES}
