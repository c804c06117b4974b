from datetime import UTC, datetime, time

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat
from scipy.signal import lfilter
from support import classic

from dt_analysis import DTAnalysis
from dt_core.errors import InputError
from dt_data import DTData
from dt_job import DTJob, predict
from dt_model import DTModel

CAP = ["Fp1", "Fp2", "F3", "Fz", "F4", "T7", "C3", "Cz", "C4", "T8", "P3", "Pz", "P4", "O1", "O2"]


@pytest.fixture(autouse=True)
def _quiet():
    with mne.use_log_level("ERROR"):
        yield


def recording(path, seconds=20, names=CAP, marks=((4, 0, "go"), (9, 0, "go")), seed=0, bads=()):
    values = 1e-5 * np.random.default_rng(seed).standard_normal((len(names), 200 * seconds))
    raw = mne.io.RawArray(values, mne.create_info(list(names), 200, "eeg"))
    raw.info["bads"] = list(bads)
    raw.set_annotations(mne.Annotations(*zip(*marks, strict=True)) if marks else None).save(
        path, fmt="double", overwrite=True
    )
    return raw


def read(path="a_raw.fif", **params):
    return DTData(loader_params={"path": path, **params})


def test_cleaning_equals_mne_s_whichever_channels_are_picked():
    raw = recording("a_raw.fif", names=[f"{name:.<4}" for name in CAP], bads=["Cz.."])
    raw.rename_channels(lambda name: name.strip(".")).set_montage("colin27_1005")
    raw.interpolate_bads(origin=(0, 0, 0.04)).set_eeg_reference("average").notch_filter(50)
    cleaning = {"reference": "average", "notch": 50, "interpolate": True, "tmin": 0, "tmax": 1, "baseline": None}
    data = read(picks=["c3", "Cz"], **cleaning)
    assert data.axes.channels == ("C3..", "Cz..")
    np.testing.assert_allclose(data.samples[0], raw.get_data(["C3", "Cz"])[:, 800:1001], atol=1e-11)


def test_a_reference_may_be_a_channel_that_is_not_brain():
    values = recording("a_raw.fif", names=["C3", "EXG1", "EXG2"]).get_data()[:, 800:1001]
    found = read(reference=["EXG1", "EXG2"], tmin=0, tmax=1, baseline=None).samples
    np.testing.assert_allclose(found[0], values[:1] - values[1:].mean(axis=0), atol=1e-11)


def test_a_montage_may_be_a_file():
    recording("a_raw.fif", names=["one", "two"])
    pd.DataFrame({"name": ["ONE", "two"], "x": [-0.05, 0.05], "y": 0, "z": 0.08}).to_csv(
        "cap.tsv", sep="\t", index=False
    )
    assert np.sign(read(montage="cap.tsv").axes.sensors[:, 0]).tolist() == [-1, 1]
    with pytest.raises(InputError, match="no position for most"):
        read(montage="standard_1020").load()
    with pytest.raises(InputError, match="position of one is not known"):
        read(interpolate=["one"]).load()


def test_continuous_eeglab_events_keep_their_fields():
    events = np.rec.fromarrays(
        [["face", "house", "face"], [201.0, 401, 601], [0.4, 0.5, 0.6], ["a", "b", "c"]], names="type,latency,rt,item"
    )
    channels = np.rec.fromarrays([["C3", "C4"]], names="labels")
    eeg = {
        "data": np.random.default_rng(0).standard_normal((2, 1000)),
        "srate": 100.0,
        "nbchan": 2,
        "trials": 1,
        "pnts": 1000,
    }
    savemat("a.set", {"EEG": eeg | {"xmin": 0.0, "xmax": 9.99, "event": events, "chanlocs": channels}}, appendmat=False)
    table = read("a.set", events=["face"]).attributes
    assert table.rt.tolist() == [0.4, 0.6] and table.item.tolist() == ["a", "c"]


STAGES = [(0, 15, "wake"), (15, 4, "N1"), (19, 21, "N2"), (30, 1, "BAD_movement")]


def test_windows_fill_each_span_and_avoid_what_is_bad():
    values = recording("a_raw.fif", 40, marks=STAGES).get_data()
    data = read(windows={"seconds": 5})
    assert data.attributes.window_start.tolist() == [0, 5, 10, 19, 24, 34]
    assert data.attributes.event.tolist() == ["wake"] * 3 + ["N2"] * 3
    np.testing.assert_allclose(data.samples[3], values[:, 3800:4800], atol=1e-11)
    assert any("shorter than a window" in text for text in data.notes())
    assert len(read(windows={"seconds": 5, "step": 2.5}, events={"awake": "wake"}).samples) == 5
    (data := read()).load()
    assert any('"windows"' in text and is_warning for text, is_warning in data.notes().items())


def test_windows_cover_a_recording_with_no_spans():
    recording("a_raw.fif", marks=())
    assert read(windows={"seconds": 4}).attributes.window_start.tolist() == [0, 4, 8, 12, 16]


def analysis(data, model="LDA", **keys):
    return DTAnalysis(
        data, DTModel(**classic(model)), **{"classify_over": "event", "xval_type": "kfold", "folds": 4} | keys
    )


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from([0.5, 1, 2, 4]), st.integers(0, 99), st.sampled_from(["kfold", "single"]))
def test_no_split_trains_on_a_window_that_overlaps_a_tested_one(step, seed, scheme):
    stages = np.random.default_rng(seed).permutation(["a", "b"] * 8)
    recording("a_raw.fif", 160, ["C3", "C4"], [(10 * n, 13, stage) for n, stage in enumerate(stages)], seed)
    keys = {} if scheme == "kfold" else {"xval_type": "single", "train_val_test": [70, 0, 30], "folds": 5}
    data = read(windows={"seconds": 4, "step": step})
    starts = data.attributes.window_start.to_numpy()
    for split in analysis(data, test_on_same="event", **keys).plan().loops[0].splits[0]:
        assert np.abs(starts[split.train, None] - starts[split.test]).min() >= 4


def test_overlapping_windows_of_drifting_noise_stay_at_chance():
    values = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        raw = recording(
            "a_raw.fif", 240, CAP[:6], [(10 * n, 10, "ab"[own]) for n, own in enumerate(rng.permutation(24) % 2)], seed
        )
        gains = np.exp(0.015 * lfilter([1], [1, -0.9995], rng.standard_normal((6, 48000))))
        mne.io.RawArray(raw.get_data() * gains, raw.info).set_annotations(raw.annotations).save(
            "a_raw.fif", overwrite=True
        )
        data = read(windows={"seconds": 2, "step": 0.5})
        values.append(
            analysis(data, "KNeighborsClassifier", steps=[{"step": "tangent_space"}]).run().headline.value.iloc[0]
        )
    assert np.mean(values) < 0.58
    with pytest.raises(InputError, match="windows that overlap"):
        analysis(data, group_by="epoch").plan()


def patients(target):
    rng, people = np.random.default_rng(0), np.arange(200) // 10
    labels = {"ill": people % 2, "age": rng.uniform(20, 60, 20)[people]}[target]
    samples = rng.standard_normal((200, 3)) + 0.4 * ((labels - labels.mean()) / labels.std())[:, None]
    return DTData(samples, {target: labels, "case": people, "half": np.arange(200) % 2})


def test_decide_by_averages_each_patient_s_scores():
    keys = {"classify_over": "ill", "group_by": "case"}
    single = analysis(patients("ill"), **keys).run().predictions
    result = analysis(patients("ill"), **keys, decide_by="case", permutations=19).run()
    expected = single.groupby(single["sample"] // 10).score_1.mean()
    np.testing.assert_allclose(result.predictions.set_index("case").score_1.sort_index(), expected)
    assert result.headline.iloc[0][["value", "n", "p"]].tolist() == [
        np.mean((expected > 0.5) == expected.index % 2),
        20,
        0.05,
    ]
    with pytest.raises(InputError, match="would divide some case"):
        analysis(patients("ill"), classify_over="ill", group_by="half", decide_by="case").plan()


def test_decide_by_keeps_patients_whole_in_regression_and_maps():
    result = DTAnalysis(
        patients("age"),
        DTModel(regressor={"regressor_type": "ridge"}),
        regress_over="age",
        xval_type="kfold",
        decide_by="case",
    ).run()
    assert sorted(result.predictions.case) == list(range(20))
    mapped = analysis(patients("ill"), classify_over="ill", decide_by="case", map={"type": "features"}).run()
    assert mapped.summary.n.iloc[0] == 20 and (mapped.map.value * 20 % 1).round(6).isin([0, 1]).all()


def test_a_hypnogram_is_lined_up_by_its_own_start():
    raw = recording("a_raw.fif", 60, marks=())
    raw.set_meas_date(datetime(2020, 1, 1, 23, 59, 50, tzinfo=UTC)).crop(5).save("a_raw.fif", overwrite=True)
    edfio.Edf([], starttime=time(0, 0, 10), annotations=[edfio.EdfAnnotation(0, 20, "N2")]).write("stages.edf")
    assert read(events="stages.edf", windows={"seconds": 10}).attributes.window_start.tolist() == [15, 25]


def test_files_that_spell_their_channels_differently_are_lined_up():
    recording("1_raw.fif", names=["Cz", "T7", "Temp rectal", "Event marker"])
    values = recording("2_raw.fif", names=["EEG T3-REF", "CZ.."], seed=1).get_data()
    data = read("{run}_raw.fif", tmin=0, tmax=1)
    assert data.axes.channels == ("Cz", "T7") and not any(data.notes().values())
    np.testing.assert_allclose(data.samples[2], values[::-1, 800:1001], atol=1e-11)


def test_a_saved_model_scores_a_new_night_with_its_own_reference():
    recording("a_raw.fif", 160, CAP[:4], [(10 * n, 10, "ab"[n % 2]) for n in range(16)])
    params = {"path": "a_raw.fif", "events": ["a", "b"], "windows": {"seconds": 5}, "reference": "average"}
    job = {"data": {"loader_params": params, "prepare": [{"step": "power"}]}, "model": classic("LDA")}
    job |= {
        "analysis": {"classify_over": "event", "xval_type": "kfold"},
        "output": {"output_file_types": ["trained_model"]},
    }
    DTJob(job).run()
    recording("new_raw.fif", 20, CAP[:4], ())
    recording("wider_raw.fif", 20, CAP[:6], ())
    new, wider = (predict("results/job_trained_model.skops", f"{name}_raw.fif") for name in ("new", "wider"))
    assert new.window_start.tolist() == [0, 5, 10, 15] and "true" not in new
    pd.testing.assert_frame_equal(new, wider)
