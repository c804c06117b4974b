"""Runs a model from Hugging Face's hub, or from a folder, on pictures, text or sounds. Its own code is never run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from dt_core.data.images import as_picture, read_picture
from dt_core.errors import InputError, import_extra, located
from dt_core.machine import require_room

SURPRISAL, INPUT_LAYER = "surprisal", "0"
_PICTURES_AT_ONCE, _MOST_TOKENS, _MOST_SECONDS = 8, 512, 30

type Layers = dict[str, np.ndarray]


def of_images(name: str, paths: Sequence[Path] | np.ndarray, pool: str, is_trained: bool) -> Layers:
    with _loaded(name, "AutoImageProcessor", is_trained) as (model, processor):
        model, found = getattr(model, "vision_model", model), defaultdict(list)
        for some in batched(paths, _PICTURES_AT_ONCE, strict=False):
            pictures = [read_picture(own) if isinstance(own, Path) else as_picture(own).convert("RGB") for own in some]
            inputs = processor(images=pictures, return_tensors="pt")
            for number, state in enumerate(model(inputs["pixel_values"], output_hidden_states=True).hidden_states):
                places = (2, 3) if state.ndim == 4 else (1,)  # of a convolution, or a transformer's patches
                values = state.flatten(1) if pool == "none" else state.mean(places)
                require_room(8 * len(paths) * values.shape[1], "a layer of every picture", 'Use "pool": "mean".')
                found[str(number)].append(values.numpy())
    return {layer: np.concatenate(parts) for layer, parts in found.items()}


def of_sounds(name: str, paths: Sequence[Path], pool: str, is_trained: bool) -> Layers:
    if pool == "none":
        raise InputError("sounds differ in length, so they are always pooled.")
    with _loaded(name, "AutoFeatureExtractor", is_trained) as (model, extractor):
        found = defaultdict(list)
        for path in paths:
            wave = _read_sound(path, extractor.sampling_rate)
            inputs = extractor(wave, sampling_rate=extractor.sampling_rate, return_tensors="pt")
            share = len(wave) / getattr(extractor, "n_samples", len(wave))  # Whisper pads to half a minute
            for number, state in enumerate(model(**inputs, output_hidden_states=True).hidden_states):
                found[str(number)].append(state[0, : int(np.ceil(share * state.shape[1]))].mean(0).numpy())
    return {layer: np.array(parts) for layer, parts in found.items()}


def _read_sound(path: Path, rate: int) -> np.ndarray:
    from scipy.signal import resample_poly

    soundfile = import_extra("soundfile", "pretrained")
    with located(path.name):
        try:
            if not 0.05 <= (seconds := soundfile.info(path).duration) <= _MOST_SECONDS:
                raise InputError(f"it lasts {seconds:.3g} s, but a sound must have from 0.05 to {_MOST_SECONDS}.")
            wave, own_rate = soundfile.read(path, always_2d=True)
        except soundfile.SoundFileError as error:
            raise InputError(f"this cannot be read as a sound ({error}).") from error
    return resample_poly(wave.mean(axis=1), rate, own_rate).astype(np.float32)


def of_texts(name: str, texts: Sequence[Sequence[str]], is_trained: bool) -> Layers:
    """A row for each word: the mean of its tokens, and for a model that predicts the next, their surprisal in bits."""
    with _loaded(name, "AutoTokenizer", is_trained) as (model, tokenizer):
        found = defaultdict(list)
        for words in texts:
            encoded = tokenizer(" ".join(words), add_special_tokens=False, return_offsets_mapping=True, verbose=False)
            ends = np.cumsum([len(word) + 1 for word in words])  # a space belongs to the word after it
            owners = np.searchsorted(ends, [stop for _, stop in encoded["offset_mapping"]], "right").clip(
                max=len(words) - 1
            )
            counts = np.bincount(owners, minlength=len(words)).clip(1)[:, None]
            for layer, values in _of_tokens(model, tokenizer, encoded["input_ids"]).items():
                sums = np.zeros((len(words), values.shape[1]), np.float32)
                np.add.at(sums, owners, values)
                found[layer].append(sums if layer == SURPRISAL else sums / counts.astype(np.float32))
    return {layer: np.concatenate(parts) for layer, parts in found.items()}


def _of_tokens(model: Any, tokenizer: Any, tokens: list[int]) -> Layers:
    """A long text is read in windows that overlap by half, so each token has that much before it."""
    torch, predicts = import_extra("torch", "pretrained"), _predicts(model.config)
    marks = tokenizer("a")["input_ids"]
    opening = (
        [tokenizer.bos_token_id if tokenizer.bos_token_id is not None else tokenizer.eos_token_id] if predicts else []
    )
    opening += marks[:1] if not predicts and marks[0] in tokenizer.all_special_ids else []
    closing = marks[-1:] if not predicts and marks[-1] in tokenizer.all_special_ids else []
    width = min(_MOST_TOKENS, getattr(model.config, "max_position_embeddings", _MOST_TOKENS)) - 4
    found, done = defaultdict(list), 0
    while done < len(tokens):
        start = max(0, done - width // 2)
        window = tokens[start : start + width]
        inputs = torch.tensor([[*opening, *window, *closing]])
        outputs = model(inputs, output_hidden_states=True)
        new = torch.arange(done - start, len(window)) + len(opening)
        for number, state in enumerate(outputs.hidden_states):
            found[str(number)].append(state[0, new].numpy())
        if predicts:
            nats = torch.nn.functional.cross_entropy(outputs.logits[0, new - 1], inputs[0, new], reduction="none")
            found[SURPRISAL].append(nats.numpy()[:, None] / np.log(2))
        done = start + len(window)
    return {layer: np.concatenate(parts) for layer, parts in found.items()}


def _predicts(config: Any) -> bool:
    return any(kind.endswith(("ForCausalLM", "LMHeadModel")) for kind in config.architectures or ())


@contextmanager
def _loaded(name: str, reader: str, is_trained: bool) -> Iterator[tuple[Any, Any]]:
    """The model, and what prepares its input."""
    torch, transformers = (import_extra(module, "pretrained") for module in ("torch", "transformers"))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    safely = {"trust_remote_code": False}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        try:
            config = transformers.AutoConfig.from_pretrained(name, **safely)
            preparer = getattr(transformers, reader).from_pretrained(name, **safely)
            kind = transformers.AutoModelForCausalLM if _predicts(config) else transformers.AutoModel
            options = {"dtype": torch.float32, **safely}
            model = kind.from_pretrained(name, **options) if is_trained else kind.from_config(config, **options)
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f'"{name}" cannot be loaded for this input. Check its name, and that the Hugging Face hub can be '
                "reached, or give a folder with the model. One that needs its own code is not run. "
                f"({str(error).splitlines()[0]})"
            ) from error
    try:
        with torch.inference_mode():
            yield (model.get_encoder() if config.is_encoder_decoder else model).eval(), preparer
    except (TypeError, AttributeError, KeyError) as error:
        raise InputError(f'"{name}" does not take this kind of input ({error}).') from error
