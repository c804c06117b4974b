"""A network's layers as descriptions. Its outputs are kept by the content of what it was given."""

import hashlib
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from dt_core.data.images import read_picture
from dt_core.data.paths import Found, find_inputs
from dt_core.errors import InputError, located, log, require_known, shape_text
from dt_core.files import file_digest, whole_file
from dt_core.job.schema import Settings
from dt_core.stimuli import pretrained
from dt_core.stimuli.description import UNTRAINED, Description, SavedLayers, Stimuli

INPUTS = ("images", "text", "sounds")
_REVISION = 1  # raise it with any change to what a network gives

type Layers = dict[str, np.ndarray]  # each is stimuli × features


def describe_by_network(
    name: str, source: Settings, stimuli: Stimuli, cache: Path | None, saved_layers: SavedLayers
) -> list[Description]:
    """Each layer, and then each layer of the same network with random weights."""
    network, pool = source["network"], source.get("pool", "mean")
    if "text" in source:
        rows, texts = _texts(source, stimuli)
        content: object = texts
        run = partial(pretrained.of_texts, network, texts)
    else:
        rows, matches = stimuli.files(find_inputs(source.get("images") or source["sounds"], Path()))
        paths = [match.path for match in matches]
        content = list(map(file_digest, paths))
        run = partial(pretrained.of_images if "images" in source else pretrained.of_sounds, network, paths, pool)
    if network.lower().endswith(".keras"):
        if "images" not in source:
            raise InputError('a saved network takes "images": pictures, or a .npy file for each stimulus.')
        run = partial(_of_saved, saved_layers, Path(network), paths, pool)
    asked = source.get("layers")
    wanted = None if asked is None else [str(layer) for layer in (asked if isinstance(asked, list) else [asked])]
    descriptions = []
    for is_trained in (True, False)[: 1 + source.get("untrained", wanted != [pretrained.SURPRISAL])]:
        key = repr((_REVISION, identity_of(network), content, pool, is_trained))
        layers = kept_layers(cache, key, network, partial(run, is_trained))
        require_known("layer", wanted or (), layers)
        for layer in wanted or [each for each in layers if each not in (pretrained.SURPRISAL, pretrained.INPUT_LAYER)]:
            own = f"{name}/{layer}" if wanted is None or len(wanted) > 1 else name
            columns = (layer,) if layer == pretrained.SURPRISAL else ()
            descriptions.append(
                Description(own + ("" if is_trained else UNTRAINED), name, layers[layer], rows, columns)
            )
    return descriptions


def network_name(name: str, find: Callable[[str], Found]) -> str:
    """A saved model's or a folder's whole path, or else the name on the hub."""
    if name.lower().endswith(".keras"):
        return find(name).whole
    try:
        return str(find(f"{name}/config.json").matches[0].path.parent)
    except InputError:
        if Path(name).is_absolute() or name.startswith((".", "~")):
            raise
        return name


def _texts(source: Settings, stimuli: Stimuli) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """Each row's place among all the words of the distinct texts, and those texts."""
    words = stimuli.known(source["text"]).reset_index(drop=True).dropna().astype(str)
    owners = np.arange(len(stimuli.table)) if stimuli.texts is None else stimuli.texts
    if "context" in source:
        names = [source["context"]] if isinstance(source["context"], str) else source["context"]
        owners = stimuli.codes(names)[0] if names else np.arange(len(owners))
    rows, firsts, count = np.full(len(owners), -1), dict[tuple[str, ...], int](), 0
    for _, own in words.groupby(pd.Series(owners), sort=False):
        if (text := tuple(own)) not in firsts:
            firsts[text], count = count, count + len(text)
        rows[own.index] = firsts[text] + np.arange(len(text))
    return rows, list(firsts)


def identity_of(network: str) -> object:
    path = Path(network)
    if not path.is_absolute():
        return network
    return [file_digest(file) for file in (sorted(path.iterdir()) if path.is_dir() else [path]) if file.is_file()]


_latest: dict[str, Layers] = {}  # subjects mostly share their stimuli


def kept_layers(cache: Path | None, key: str, network: str, compute: Callable[[], Layers]) -> Layers:
    digest = hashlib.sha256(key.encode()).hexdigest()[:32]
    path = cache / f"{digest}.npz" if cache else None
    if digest not in _latest and path:
        with (
            suppress(OSError, ValueError, EOFError, zipfile.BadZipFile),
            path.open("rb") as file,
            np.load(file) as kept,
        ):
            _latest[digest] = dict(kept)
    if digest not in _latest:
        log.info("Running %s on the stimuli.", network)
        _latest[digest] = compute()
    if path and not path.exists():
        with suppress(OSError):  # it is only computed again
            path.parent.mkdir(parents=True, exist_ok=True)
            with whole_file(path) as partial_file, partial_file.open("wb") as out:
                np.savez(out, allow_pickle=False, **_latest[digest])
    for stale in [each for each in _latest if each != digest][:-3]:
        del _latest[stale]
    return _latest[digest]


def _of_saved(saved_layers: SavedLayers, model: Path, paths: list[Path], pool: str, is_trained: bool) -> Layers:
    layers = saved_layers(model, lambda shape: np.array([_as_sample(path, shape) for path in paths]), is_trained)
    if pool == "none":
        return {name: values.reshape(len(values), -1) for name, values in layers.items()}
    return {name: values.reshape(len(values), -1, values.shape[-1]).mean(axis=1) for name, values in layers.items()}


def _as_sample(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """An array as it is; a picture as height × width (× colour), from 0 to 255."""
    with located(path.name):
        if path.suffix.lower() == ".npy":
            sample = np.load(path)
        elif len(shape) in (2, 3):
            is_grey = shape[2:] != (3,)
            picture = read_picture(path).convert("L" if is_grey else "RGB").resize((shape[1], shape[0]))
            sample = np.asarray(picture).reshape(*shape[:2], *([1] * len(shape[2:]) if is_grey else [3]))
        else:
            sample = np.empty(0)
        if sample.shape != shape:
            raise InputError(f"the saved network takes {shape_text(shape)}, which this is not.")
    return sample
