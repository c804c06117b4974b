import numpy as np
import pytest
from support import BY_RUN, ROOT, analysis, score

from dt_core.simulate.generators import benchmark, eeg, fmri


@pytest.mark.parametrize(("features", "per_class"), [(200, 100), (3200, 100), (200, 900)])
def test_the_benchmark_is_moderately_hard_and_null_without_its_effect(features, per_class):
    assert 0.42 < score(analysis(benchmark(features, per_class)).run()) < 0.9
    assert score(analysis(benchmark(features, per_class, effect=0)).run()) == pytest.approx(1 / 3, abs=0.08)


def test_the_eeg_effect_is_at_its_stated_time():
    samples, attributes, axes = eeg(trials=90)
    near = np.abs(axes["times"] - 0.2) < 0.15
    assert score(analysis((samples[..., near], attributes), **BY_RUN).run()) > 0.6
    assert score(analysis((samples[..., ~near], attributes), **BY_RUN).run()) < 0.41


def test_the_fmri_effect_is_in_its_stated_place():
    samples, attributes, _ = fmri(runs=12)
    assert score(analysis((samples[:, 2:5, 4:7, 4:7], attributes), **BY_RUN).run()) > 0.7
    assert score(analysis((samples[:, 6:], attributes), **BY_RUN).run()) < 0.45


def test_the_command_remakes_the_sample_data_and_overwrites_nothing(command):
    assert command("simulate", "fmri", "new.npz", "--set", "size=8")[0] == 0
    with np.load("new.npz") as new, np.load(ROOT / "sample_data/fmri.npz") as shipped:
        np.testing.assert_allclose(new["samples"], shipped["samples"], atol=1e-5)
    assert command("simulate", "fmri", "new.npz")[0] == 2
    assert 'Did you mean "runs"' in command("simulate", "eeg", "other.npz", "--set", "run=2")[1]
