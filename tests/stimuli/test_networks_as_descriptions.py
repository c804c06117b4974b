"""Small real models from the hub, against transformers used directly."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import wavfile
from support import BY_RUN, ROOT, analysis, deconvolution, score

from dt_core.data.paths import find_inputs
from dt_core.errors import InputError
from dt_core.methods import _saved_layers
from dt_core.simulate.time_series import time_series
from dt_core.stimuli import networks, pretrained
from dt_core.stimuli.description import Stimuli
from dt_core.stimuli.sources import Describer, resolved_features
from dt_output import DTOutput

GPT, RNG = "distilbert/distilgpt2", np.random.default_rng(0)
pytestmark = pytest.mark.usefixtures("hub")


def described(source, table, texts=None, cache=None):
    (source,) = resolved_features({"n": source}, lambda name: find_inputs(name, Path())).values()
    stimuli = Stimuli(pd.DataFrame(table), np.ones(len(pd.DataFrame(table)), bool), texts)
    return {each.name: each.values for each in Describer(cache, _saved_layers)("n", source, stimuli)}


def write_pictures():
    for name in "abc":
        Image.fromarray(RNG.integers(0, 255, (8, 8, 3), np.uint8)).resize((64, 64)).save(f"{name}.png")


def test_words_have_their_tokens_mean_and_surprisal_in_context():
    import torch
    import transformers

    words = ["The", "neuroscientist", "drank", "a", "cup", "of", "tea."]
    found = described(
        {"network": GPT, "text": "word", "layers": [3, "surprisal"]}, {"word": words * 2}, np.arange(14) // 7
    )
    model, tokenizer = (
        transformers.AutoModelForCausalLM.from_pretrained(GPT),
        transformers.AutoTokenizer.from_pretrained(GPT),
    )
    pieces = [tokenizer(" " * (place > 0) + word).input_ids for place, word in enumerate(words)]
    tokens = torch.tensor([[tokenizer.bos_token_id, *(token for own in pieces for token in own)]])
    with torch.no_grad():
        outputs = model(tokens, labels=tokens, output_hidden_states=True)
    assert len(pieces[1]) > 1 and found["n/surprisal"][:7].sum() == pytest.approx(
        float(outputs.loss) * (tokens.shape[1] - 1) / np.log(2), rel=1e-4
    )
    np.testing.assert_allclose(found["n/3"][8], outputs.hidden_states[3][0, 2 : 2 + len(pieces[1])].mean(0), atol=1e-3)
    assert found["n/surprisal"][5] < 2 < found["n/surprisal untrained"][5]


def test_a_long_text_is_read_in_windows(monkeypatch):
    monkeypatch.setattr(pretrained, "_MOST_TOKENS", 36)
    bits = pretrained.of_texts(GPT, [("one two three four five " * 30).split()], True)["surprisal"]
    assert bits.shape == (150, 1) and bits[30:].max() < 2


def test_pictures_give_each_block_and_are_kept_by_content(monkeypatch):
    import torch
    import transformers

    write_pictures()
    source, name = (
        {"network": "facebook/dinov2-small", "images": "{name}.png", "untrained": False},
        "facebook/dinov2-small",
    )
    found = described(source, {"name": list("cabc")}, cache=Path("kept"))
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(Image.open("a.png"), return_tensors="pt")
    with torch.no_grad():
        expected = (
            transformers.AutoModel.from_pretrained(name)(**inputs, output_hidden_states=True)
            .hidden_states[5][0]
            .mean(0)
        )
    assert list(found) == [f"n/{layer}" for layer in range(1, 13)]
    np.testing.assert_allclose(found["n/5"][1], expected, atol=1e-4)
    monkeypatch.setattr(networks, "_latest", {})
    monkeypatch.setattr(pretrained, "_loaded", None)
    np.testing.assert_array_equal(described(source, {"name": list("cabc")}, cache=Path("kept"))["n/5"], found["n/5"])
    write_pictures()
    with pytest.raises(TypeError, match="not callable"):
        described(source, {"name": list("cabc")}, cache=Path("kept"))


def test_a_sound_is_the_same_at_any_sampling_rate():
    for name, (pitch, rate) in {"a": (300, 16000), "b": (300, 44100), "c": (1900, 16000)}.items():
        wavfile.write(f"{name}.wav", rate, (9000 * np.sin(2 * np.pi * pitch * np.arange(rate) / rate)).astype(np.int16))
    source = {"network": "openai/whisper-tiny", "sounds": "{name}.wav", "layers": 2, "untrained": False}
    a, b, c = described(source, {"name": list("abc")})["n"]
    assert np.linalg.norm(a - b) < 0.2 * np.linalg.norm(a - c)


def test_a_network_that_the_toolbox_saved():
    import keras

    write_pictures()
    layers = [
        {"layer_type": "Conv2D", "filters": 3, "kernel_size": 3, "name": "edges"},
        {"layer_type": "Flatten"},
        {"layer_type": "Dense"},
    ]
    data = RNG.uniform(0, 255, (24, 64, 64, 3)), {"category": np.arange(24) % 2, "run": np.arange(24) // 12}
    output, options = DTOutput(output_file_types=["trained_model"]), {"epochs": 1}
    analysis(data, {"layers": layers}, output, **BY_RUN, scaling_method="none", backend_options=options).run()
    found = described(
        {"network": "results/job_trained_model.keras", "images": "{name}.png", "layers": "edges"}, {"name": list("ab")}
    )
    edges = keras.saving.load_model("results/job_trained_model.keras").get_layer("edges")
    np.testing.assert_allclose(
        found["n"][1], np.mean(edges(np.asarray(Image.open("b.png"), np.float32)[None]), axis=(0, 1, 2)), rtol=1e-3
    )
    assert not np.allclose(found["n"], found["n untrained"])


def test_a_model_s_own_code_is_never_run():
    Path("own").mkdir()
    Path("own/config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "code.Own", "AutoModel": "code.Own"}}'
    )
    Path("own/code.py").write_text(f"open({str(Path('ran').resolve())!r}, 'w')")
    with pytest.raises(InputError, match="needs its own code is not run"):
        described({"network": "own", "text": "word"}, {"word": ["a"]})
    assert not Path("ran").exists()


def test_with_no_hub_the_message_says_so(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(Path("empty").resolve()))
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    script = f"from dt_core.stimuli.pretrained import of_texts; of_texts({GPT!r}, [['a']], True)"
    said = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stderr
    assert "InputError" in said and "hub can be reached, or give a folder" in said


def test_a_description_is_a_predictor_in_a_formula():
    simulated = time_series(400, series=4, predictors=1, family="Exp")
    events = simulated.events.assign(word=np.arange(len(simulated.events)))
    events[["word", "x1"]].sample(frac=1, random_state=0).to_csv("words.csv", index=False)
    plain = deconvolution((events, simulated.responses), "y ~ C(x1, Exp())")
    features = {"features": {"size": {"path": "words.csv", "on": "word"}}}
    joined = deconvolution((events.drop(columns="x1"), simulated.responses), "y ~ C(size, Exp())", features)
    assert score(joined.run(), "r2") == pytest.approx(score(plain.run(), "r2"))
