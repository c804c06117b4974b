"""Pictures as samples of height × width × colour, from 0 to 255."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dt_core.data.dataset import Dataset
from dt_core.errors import InputError, note

AXES = ("height", "width", "colour")


def read_picture(path: Path) -> Any:
    """What is transparent becomes white."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as opened:
            picture = ImageOps.exif_transpose(opened)
            if picture.mode.startswith("I;16"):  # which converting would clip
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            picture = picture.convert("RGBA")
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path.name} cannot be read as a picture ({error}).") from error
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


def as_picture(sample: np.ndarray) -> Any:
    from PIL import Image

    return Image.fromarray(sample[..., 0] if sample.shape[-1] == 1 else sample)


def as_sample(picture: Any, size: tuple[int, int] | None = None) -> np.ndarray:
    """Scaled to cover that height and width, and cut to them round its centre."""
    from PIL import ImageOps

    return np.atleast_3d(np.asarray(ImageOps.fit(picture, size[::-1]) if size else picture))


def of_one_size(datasets: list[Dataset]) -> list[Dataset]:
    """Pictures of different sizes are brought to the median one."""
    sizes = [dataset.samples.shape[1:3] for dataset in datasets]
    if len(set(sizes)) == 1 or any(own.axes.names != AXES or own.samples.dtype != np.uint8 for own in datasets):
        return datasets
    height, width = map(int, np.median(sizes, axis=0))
    note(f'The pictures differ in size, so all are scaled and cut to {height} × {width}. To choose that, give "size".')
    return [
        replace(dataset, samples=np.array([as_sample(as_picture(own), (height, width)) for own in dataset.samples]))
        for dataset in datasets
    ]
