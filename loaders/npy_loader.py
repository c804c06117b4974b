"""NumPy files: one array in a .npy, or named arrays in a .npz."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dt_core.data.variables import Loaded, arrange, wanted_names
from dt_core.errors import InputError, listing, shape_text
from dt_core.machine import require_memory


def load_npy(
    path: str,
    samples: str | list[str] | None = None,
    attributes: str | Sequence[str] | None = None,
    sample_axis: int | None = None,
    axes: Sequence[str] | None = None,
    times: str | Sequence[float] | None = None,
    time_unit: str | None = None,
    channels: str | Sequence[str] | None = None,
    frequencies: str | Sequence[float] | None = None,
) -> Loaded:
    """`samples`, `attributes` and `times` name arrays in the file; `axes` names the axes of one sample."""
    along = {"times": times, "channels": channels, "frequencies": frequencies}
    try:
        if not path.lower().endswith(".npz"):
            content = np.load(path, mmap_mode="r", allow_pickle=False)
            require_memory(content.nbytes, f"{shape_text(content.shape)} values")
            return arrange({"samples": content}, "samples", attributes, sample_axis, axes, along, time_unit)
        with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as content:
            wanted = wanted_names(samples, attributes, along, content.files)
            sizes = {entry.filename.removesuffix(".npy"): entry.file_size for entry in content.zip.infolist()}
            require_memory(sum(sizes[name] for name in wanted), listing(wanted, 5))
            variables = {name: content[name] for name in wanted}
    except ValueError as error:
        if "Object arrays" in str(error) or "Python objects" in str(error):
            raise InputError(
                "it holds Python objects, which could run code when unpickled and so are never loaded. "
                "Save numbers with .astype(float) and text with .astype(str)."
            ) from error
        if "pickled" in str(error):
            raise InputError("this is not a NumPy file. Save it with numpy.save or numpy.savez.") from error
        raise
    return arrange(variables, samples, attributes, sample_axis, axes, along, time_unit)
