"""Reference scores from plain scikit-learn 1.9.1 on public recordings, with logistic regression run to convergence."""

import pytest
from support import BY_RUN, analysis, score

from dt_data import DTData


@pytest.fixture(scope="module")
def haxby(real_data):
    return DTData(loader_params=[real_data / "haxby/patterns.mat", "voxels", ["category", "run"]])


@pytest.mark.parametrize(
    ("kind", "expected"), {"SVM": 0.5926, "LDA": 0.7292, "logistic": 0.6597, "ridge": 0.5174}.items()
)
def test_haxby_reference_scores(haxby, kind, expected):
    assert score(analysis(haxby, kind, **BY_RUN).run()) == pytest.approx(expected, abs=0.005)


def test_haxby_smlr_and_dense_network(haxby):
    assert score(analysis(haxby, "SMLR", **BY_RUN).run()) > 0.55
    layers = [{"layer_type": "Dense", "units": 32, "activation": "relu"}, {"layer_type": "Dense"}]
    assert score(analysis(haxby, {"layers": layers}, backend_options={"patience": 5}, **BY_RUN).run()) > 0.4


def test_n170_reference_scores(real_data):
    result = analysis(DTData(loader_params=real_data / "n170/epochs.npz"), loop_over="subject", **BY_RUN).run()
    assert [score(result, loop=subject) for subject in "123"] == pytest.approx([0.633, 0.593, 0.591], abs=0.01)


def test_n170_small_cnn(real_data):
    layers = [
        {"layer_type": "Permute", "dims": [2, 1]},
        {"layer_type": "Conv1D", "filters": 8, "kernel_size": 7, "activation": "elu"},
        {"layer_type": "AveragePooling1D", "pool_size": 2},
        {"layer_type": "Flatten"},
        {"layer_type": "Dropout", "rate": 0.5},
        {"layer_type": "Dense"},
    ]
    data = DTData(loader_params=real_data / "n170/epochs.npz", select={"subject": 1})
    assert score(analysis(data, {"layers": layers}, **BY_RUN).run()) > 0.56
