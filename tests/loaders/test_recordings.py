"""EEG as recorders write it: breaks, channels that are not brain, and trials that went missing."""

import json
from pathlib import Path

import edfio
import mne
import numpy as np
import pandas as pd
import pybv
import pytest
import scipy.io
from support import write_job

from dt_core.errors import InputError
from dt_data import DTData

mne.set_log_level("ERROR")
HZ = 100
SIGNAL = np.random.default_rng(3).standard_normal((6, 30 * HZ)) * 1e-5
WINDOW = {"tmin": 0, "tmax": 0.99, "baseline": None}


def source(path, **params):
    return DTData(loader="mne", loader_params={"path": path, **params})


def recording(names=("Fz", "Cz", "Pz"), marks=((2, 0, "a"), (5, 0, "b"))):
    raw = mne.io.RawArray(SIGNAL[: len(names)].copy(), mne.create_info(list(names), HZ, "eeg"))
    return raw.set_annotations(mne.Annotations(*zip(*marks, strict=True)))


def saved(raw, name="r_raw.fif"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    raw.save(name, fmt="double", overwrite=True)
    return name


def records(**fields):
    return np.rec.fromarrays([np.array(list(values), object) for values in fields.values()], names=list(fields))


@pytest.mark.parametrize("name", ["boundary", "EDGE boundary", "BAD_ACQ_SKIP", "New Segment/", "bad blink"])
def test_no_epoch_spans_a_break_and_the_others_keep_their_numbers(name):
    data = source(saved(recording(marks=[(2, 0, "a"), (5, 0, "b"), (5.5, 0.05, name), (9, 0, "a")])), **WINDOW)
    assert data.attributes.to_dict("list") == {"event": ["a", "a"], "epoch": [0, 2]}
    assert any("left out 1 of 3 epochs, across a break" in note for note in data.notes())


def test_a_condition_may_be_called_bad():
    data = source(saved(recording(marks=[(2, 0, "good"), (5, 0, "bad"), (8, 1, "badger")])), **WINDOW)
    assert data.attributes.event.tolist() == ["good", "bad", "badger"]


def test_a_filter_does_not_carry_a_jump_across_a_splice():
    raw, epochs = recording(marks=[(12, 0, "a"), (15, 0, "boundary"), (17, 0, "b")]), []
    for jump in (0, 1e-3):
        raw.apply_function(lambda values, jump=jump: values + jump * (raw.times >= 15))
        epochs.append(source(saved(raw), filter=[0.5, 30], **WINDOW).load().samples[0])
    np.testing.assert_allclose(*epochs, atol=1e-10)


def test_brainvision_s_new_segment_and_a_bad_span_in_an_events_file():
    markers = np.array([[200, 1], [500, 2], [900, 1]])
    pybv.write_brainvision(
        data=SIGNAL[:2], sfreq=HZ, ch_names=["Fz", "Cz"], fname_base="v", folder_out=".", events=markers
    )
    with Path("v.vmrk").open("a", encoding="utf-8") as file:
        file.write("Mk9=New Segment,,551,1,0,20200101000000000000\n")
    assert source("v.vhdr", **WINDOW).attributes.epoch.tolist() == [0, 2]
    Path("e.tsv").write_text(
        "onset\tduration\ttrial_type\n2\t0\ta\nn/a\t0\tb\n5\t0\tb\n9\t0\ta\n9.5\t1\tBAD\n12\t0\tb\n"
    )
    assert source("v.vhdr", events="e.tsv", **WINDOW).attributes.epoch.tolist() == [0, 4]


def test_an_edf_with_a_pause_has_its_events_at_their_samples():
    ramp = edfio.EdfSignal(np.arange(1000.0), HZ, label="Cz", physical_dimension="uV")
    notes = [edfio.EdfAnnotation(onset, None, text) for onset, text in ((1, "a"), (4.5, "b"), (7, "a"))]
    edfio.Edf([ramp], annotations=notes).write("p.edf")
    content = Path("p.edf").read_bytes().replace(b"EDF+C", b"EDF+D")
    for second in range(9, 4, -1):  # the recorder paused for 10 s after 5 s
        content = content.replace(b"+%d\x14\x14\x00\x00" % second, b"+%d\x14\x14\x00" % (second + 10))
    content = content.replace(b"+7\x14\x14\x00+7\x14a\x14\x00\x00\x00", b"+17\x14\x14\x00+17\x14a\x14\x00")
    Path("p.edf").write_bytes(content)
    data = source("p.edf", **WINDOW).load()
    np.testing.assert_allclose(data.samples[:, 0, 0] * 1e6, [100, 700], atol=0.1)
    Path("p.edf").write_bytes(content[:-300])
    with pytest.raises(InputError, match=r"cut short.*of the 10 records"):
        source("p.edf").load()


def test_triggers_count_beside_annotations_and_simultaneous_events_are_both_kept():
    raw, line = recording(marks=[(2, 0, "cue"), (2, 0, "tone")]), np.zeros((1, 30 * HZ))
    line[0, 600:610] = 7
    raw.add_channels([mne.io.RawArray(line, mne.create_info(["STI 014"], HZ, "stim"))])
    data = source(saved(raw), **WINDOW).load()
    assert list(map(str, data.attributes.event)) == ["cue", "tone", "7"]
    np.testing.assert_allclose(data.samples[:, 0, 0], SIGNAL[0, [200, 200, 600]], rtol=1e-6)


def test_channels_are_not_brain_by_their_names():
    path = saved(recording(["Fz", "VEOG", "EMG chin", "EKG", "EXG3", "T7"]))
    assert source(path).axes.channels == ("Fz", "T7")
    assert source(path, picks=["VEOG"]).axes.channels == ("VEOG",)


def test_an_inherited_channels_file_overrules_the_names():
    path = saved(recording(["E1", "E2", "E3", "EXG1"]), "sub-1/eeg/sub-1_task-x_eeg.fif")
    Path("dataset_description.json").write_text("{}")
    rows = ["name\ttype\tstatus", "E1\tEEG\tgood", "E2\tHEOG\tgood", "E3\tEEG\tbad", "EXG1\tEEG\tn/a"]
    Path("task-x_channels.tsv").write_text("\n".join(rows))
    Path("task-other_channels.tsv").write_text("name\ttype\nE1\tEOG")
    assert source(path).axes.channels == ("E1", "EXG1")


def test_picking_leaves_an_average_reference_as_it_was():
    path = saved(recording().set_eeg_reference(projection=True))
    expected = (SIGNAL[:3] - SIGNAL[:3].mean(0))[:2, 200:300]
    np.testing.assert_allclose(source(path, picks=["Fz", "Cz"], **WINDOW).load().samples[0], expected, atol=1e-11)


def _fif(trials, kept):
    markers = np.column_stack([100 + 100 * np.arange(12), np.zeros(12, int), [1, 9] * 6])  # 9 is a response
    epochs = mne.Epochs(recording(), markers, {"go": 1}, 0, 0.19, baseline=None, preload=True)
    epochs.drop(np.setdiff1d(range(6), kept)).save("t-epo.fif")
    return "t-epo.fif"


def _eeglab(trials, kept):
    count = len(kept)
    event = records(
        type=["go"] * count, latency=20.0 * np.arange(count) + 1, epoch=np.arange(count) + 1.0, urevent=2.0 * kept + 1
    )
    eeg = {"data": trials.transpose(1, 2, 0), "nbchan": 3, "trials": count, "pnts": 20, "srate": 100.0, "xmin": 0.0}
    eeg |= {"xmax": 0.19, "event": event, "urevent": records(type=["go", "press"] * 6)}
    eeg |= {"chanlocs": records(labels=["Fz", "Cz", "Pz"]), "epoch": records(event=range(count))}
    scipy.io.savemat("t.set", eeg, appendmat=False)
    return "t.set"


def _fieldtrip(trials, kept):
    defined = np.column_stack([1 + 100 * np.arange(6), 20 + 100 * np.arange(6), np.zeros(6)]).astype(float)
    data = {"trial": np.fromiter(trials, object), "time": np.fromiter([np.arange(20) / HZ] * len(kept), object)}
    data |= {"label": np.array(["Fz", "Cz", "Pz"], object), "sampleinfo": defined[kept, :2]}
    scipy.io.savemat("t.mat", {"data": data | {"cfg": {"method": "summary", "previous": {"trl": defined}}}})
    return "t.mat"


@pytest.mark.parametrize("write", [_fif, _eeglab, _fieldtrip])
def test_a_log_joins_the_same_trials_in_every_format(write):
    kept = np.array([0, 2, 3, 5])
    path = write(SIGNAL[:3, :80].reshape(3, 4, 20).transpose(1, 0, 2), kept)
    pd.DataFrame({"epoch": [None, *range(6)], "word": ["Welcome", *"uvwxyz"]}).to_excel("log.xlsx", index=False)
    data = DTData(loader="mne", loader_params=path, attributes={"path": "log.xlsx", "on": "epoch"})
    assert data.attributes.word.tolist() == list("uwxz")


def test_files_of_different_rates_are_joined_by_resampling():
    for run, hz in ((1, 100), (2, 256)):
        wave = np.sin(2 * np.pi * 3 * np.arange(10 * hz) / hz)[None] * 1e-5
        raw = mne.io.RawArray(wave, mne.create_info(["Cz"], hz, "eeg"))
        saved(raw.set_annotations(mne.Annotations([4], 0, "a")), f"r{run}_raw.fif")
    params = {"path": "r{run}_raw.fif", "baseline": None}
    data = DTData(loader_params=params, prepare=[{"step": "resample", "hz": 50}]).load()
    expected = np.sin(2 * np.pi * 3 * data.axes.times) * 1e-5
    np.testing.assert_allclose(data.samples[:, 0, 4:-4], [expected[4:-4]] * 2, atol=2e-7)


def test_what_was_dropped_is_in_the_check_and_the_report(command):
    marks = [(1 + 1.1 * n, 0, "ab"[bit]) for n, bit in enumerate(np.random.default_rng(0).permutation(24) % 2)]
    path = saved(recording(["Fz", "Cz", "HEOG"], [*marks, (1.2, 0.3, "BAD")]))
    write_job(analysis={"classify_over": "event", "xval_type": "kfold", "group_by": None})
    job = json.loads(Path("job.json").read_text()) | {"data": {"loader_params": path}}
    Path("job.json").write_text(json.dumps(job))
    checked = command("check", "job.json")[1]
    assert command("job.json")[0] == 0
    for text in (checked, Path("results/job_report.html").read_text("utf-8")):
        assert "left out 1 of 24 epochs" in text and "not brain (HEOG)" in text


@pytest.mark.parametrize("write", [_fif, _eeglab, _fieldtrip, None])
@pytest.mark.parametrize("numbers", [range(6), range(1, 7), range(7), range(1, 8)])
def test_a_log_may_count_from_one_but_not_have_a_trial_that_was_never_recorded(write, numbers):
    if write:
        path = write(SIGNAL[:3, :60].reshape(3, 3, 20).transpose(1, 0, 2), np.array([1, 2, 4]))
    else:
        bad = [(second + 0.1, 0.2, "BAD") for second in (2, 8, 12)]
        path = saved(recording(marks=[*((second, 0, "go") for second in range(2, 14, 2)), *bad]))
    pd.DataFrame({"trials.thisN": numbers, "word": list("uvwxyz!")[: len(numbers)]}).to_csv("log.csv", index=False)
    data = DTData(loader="mne", loader_params=path, attributes={"path": "log.csv", "on": {"epoch": "trials.thisN"}})
    if len(numbers) == 6:
        assert data.attributes.word.tolist() == list("vwy")
    else:
        with pytest.raises(InputError, match="but the recording has 6"):
            data.load()
