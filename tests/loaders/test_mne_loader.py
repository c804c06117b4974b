from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
import scipy.io
from support import analysis

from dt_core.errors import InputError
from dt_core.steps.scale import feature_pools
from dt_data import DTData

mne.set_log_level("ERROR")
RNG = np.random.default_rng(0)
TRIALS = RNG.standard_normal((6, 3, 20)) * 1e-5


def load(path, **params):
    return DTData(loader="mne", loader_params={"path": path, **params}).load()


@pytest.fixture
def raw():
    info = mne.create_info(["Cz", "Pz", "Oz", "EOG"], 100, ["eeg", "eeg", "eeg", "eog"])
    recording = mne.io.RawArray(np.random.default_rng(1).standard_normal((4, 3000)) * 1e-5, info, first_samp=70)
    recording.info["bads"] = ["Pz"]
    recording.set_annotations(
        mne.Annotations([3, 6, 9, 12, 12.2, 20], [0, 0, 0, 0, 0.1, 0], [*"1212", "BAD_blink", "9"])
    )
    recording.save("r_raw.fif", fmt="double")
    return recording


def test_continuous_data_is_cut_as_mne_would(raw):
    data = load("r_raw.fif", events={"face": 1, "house": ["2"]}, tmin=-0.1, tmax=0.5, filter=[1, 30])
    events, _ = mne.events_from_annotations(raw, {"1": 1, "2": 2})
    expected = mne.Epochs(raw.filter(1, 30), events, tmin=-0.1, tmax=0.5, picks="eeg", preload=True).pick(["Cz", "Oz"])
    np.testing.assert_allclose(data.samples, expected.get_data(), atol=1e-11)
    assert data.attributes.to_dict("list") == {"event": ["face", "house", "face"], "epoch": [0, 1, 2]}
    assert data.axes.channels == ("Cz", "Oz")
    np.testing.assert_allclose(data.axes.times, expected.times)


def test_events_from_a_bids_table(raw):
    Path("e.tsv").write_text("onset\tduration\ttrial_type\trt\n5\t0\tb\t0.4\n2\t0\ta\t0.3\n")
    data = load("r_raw.fif", events="e.tsv", tmin=0, tmax=0.1, picks=["Oz"])
    np.testing.assert_allclose(data.samples[:, 0], raw.get_data()[2, [range(200, 211), range(500, 511)]], atol=1e-11)
    assert data.attributes[["event", "rt"]].to_numpy().tolist() == [["a", 0.3], ["b", 0.4]]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"events": [1, 3]}, 'no event "3".*1, 2, 9'),
        ({"picks": ["Cz", "Fz"]}, "named Cz, Pz, Oz, EOG"),
        ({"reject": 100}, "in volts"),
        ({"reject": 1e-9}, "all 4 epochs exceed"),
        ({"filter": 30}, "two values"),
        ({"filter": [30, 1]}, "low below high"),
        ({"filter": [1, 80]}, "Nyquist"),
        ({"tmax": 800}, "none of its 5 events"),
    ],
)
@pytest.mark.usefixtures("raw")
def test_mistakes_are_explained(params, message):
    with pytest.raises(InputError, match=message):
        load("r_raw.fif", **params)


@pytest.mark.usefixtures("raw")
def test_a_truncated_recording_is_refused():
    Path("r_raw.fif").write_bytes(Path("r_raw.fif").read_bytes()[:-20000])
    with pytest.raises(InputError, match="cut short"):
        load("r_raw.fif")


def test_epochs_keep_metadata_and_channels_line_up_by_name(caplog):
    events = np.column_stack([np.arange(6) * 50, np.zeros(6, int), np.arange(6) % 2 + 1])
    for subject, names in ((1, ["A", "B", "M"]), (2, ["M", "X", "A"])):
        info = mne.create_info(names, 100, ["mag" if name == "M" else "eeg" for name in names])
        metadata = pd.DataFrame({"rt": np.arange(6) / 10})
        mne.EpochsArray(TRIALS, info, events, -0.05, {"left": 1, "right": 2}, metadata=metadata).save(
            f"s{subject}-epo.fif"
        )
    data = DTData(loader_params="s{subject}-epo.fif")
    np.testing.assert_allclose(data.samples, np.concatenate([TRIALS[:, [0, 2]], TRIALS[:, [2, 0]]]), rtol=1e-6)
    assert data.attributes.iloc[7].to_dict() == {"rt": 0.1, "event": "right", "epoch": 1, "subject": 2}
    assert "Left out channels B, X" in caplog.text
    plan = analysis(data, classify_over="event", group_by="subject", folds=2).plan()
    assert plan.settings["scaling_per"] == "channel_type"
    assert feature_pools("channel_type", plan.loops[0].part.layout).tolist() == [0] * 20 + [1] * 20


def records(**fields):
    return np.rec.fromarrays([np.array(values, object) for values in fields.values()], names=list(fields))


@pytest.mark.parametrize("nested", [True, False])
def test_eeglab_epochs_take_the_fields_of_the_event_at_time_zero(nested):
    number = np.repeat(np.arange(6), 2)
    types = ["cue" if place % 2 == 0 else "ab"[place // 2 % 2] for place in range(12)]
    event = records(
        type=types, latency=20.0 * number + np.tile([2, 6], 6), epoch=number + 1.0, trial_id=100.0 + np.arange(12)
    )
    eeg = {"data": TRIALS.transpose(1, 2, 0) * 1e6, "nbchan": 3, "trials": 6, "pnts": 20, "srate": 100.0, "xmin": -0.05}
    eeg |= {
        "xmax": 0.14,
        "event": event,
        "chanlocs": records(labels=["Cz", "Pz", "Oz"]),
        "epoch": records(event=range(6)),
    }
    scipy.io.savemat("s.set", {"EEG": eeg} if nested else eeg, appendmat=False)
    data = load("s.set")
    np.testing.assert_allclose(data.samples, TRIALS, rtol=1e-6)
    assert data.attributes.event.tolist() == list("ababab")
    assert data.attributes.trial_id.tolist() == list(range(101, 113, 2))


def test_fieldtrip_trials_with_all_of_trialinfo():
    cells = {
        name: np.fromiter(values, object, 6)
        for name, values in (("trial", TRIALS), ("time", [np.arange(20) / 100] * 6))
    }
    info = np.column_stack([np.arange(6) % 2, np.arange(6) / 4])
    scipy.io.savemat("f.mat", {"clean": {**cells, "label": np.array(["a", "b", "c"], object), "trialinfo": info}})
    data = load("f.mat")
    np.testing.assert_allclose(data.samples, TRIALS, rtol=1e-6)
    np.testing.assert_array_equal(data.attributes[["event", "trialinfo_2"]], info)
    with pytest.raises(InputError, match='Use "loader": "mne"'):
        DTData(loader_params="f.mat").load()


def test_a_cosmomvpa_data_set_keeps_its_voxel_positions():
    positions = {
        axis: np.array(values, float)
        for axis, values in zip("ijk", ([1, 2, 2, 1], [1, 1, 3, 2], [1, 1, 1, 2]), strict=True)
    }
    affine = np.array([[2, 0, 0, -10], [0, 2, 0, -20], [0, 0, 3, -30], [0, 0, 0, 1.0]])
    attributes = {"targets": np.array([[1.0], [2], [1], [2]]), "chunks": np.array([[1.0], [1], [2], [2]])}
    dataset = {
        "samples": np.eye(4),
        "sa": attributes,
        "fa": positions,
        "a": {"vol": {"mat": affine, "dim": [2.0, 3, 2]}},
    }
    scipy.io.savemat("c.mat", {"ds": dataset})
    data = DTData(loader_params="c.mat")
    assert data.attributes.to_dict("list") == {"chunks": [1, 1, 2, 2], "targets": [1, 2, 1, 2]}
    assert (data.axes.affine @ [*data.axes.voxels[2], 1]).tolist() == (affine @ [2, 3, 1, 1]).tolist()
