"""Public recordings, and the test files of other projects' readers."""

import warnings

import mne
import nibabel
import numpy as np
import pandas as pd
import pymatreader
import pytest
from support import BY_RUN, analysis, score

from dt_core.errors import InputError
from dt_data import DTData


@pytest.mark.parametrize("kind", ["SVM", "LDA", "ridge"])
def test_haxby_from_nifti_scores_as_from_its_patterns(real_data, kind):
    folder, steps = real_data / "haxby", [{"step": step, "within": "run"} for step in ("detrend", "zscore")]
    whole = DTData(
        loader_params=[folder / "bold.nii.gz", folder / "mask.nii.gz"],
        attributes={"path": folder / "attributes_literal.txt", "columns": ["trial_type", "run"]},
    )
    runs = DTData(
        loader_params=[
            folder / "runs/run-{run}_bold.nii.gz",
            folder / "mask.nii.gz",
            folder / "runs/run-{run}_events.tsv",
        ]
    )
    expected = score(analysis(DTData(loader_params=folder / "patterns.mat"), kind, **BY_RUN).run())
    for data in (whole, runs):
        data.prepare, data.select = steps, {"trial_type": {"not": ["rest"]}}
        assert score(analysis(data, kind, classify_over="trial_type", **BY_RUN).run()) == pytest.approx(
            expected, abs=0.005
        )


def test_n170_from_continuous_recordings(real_data):
    path = real_data / "n170/raw/sub-{subject}_run-{run}_eeg.fif.gz"
    params = {"path": path, "tmin": -0.1, "tmax": 0.8, "filter": [1, 30], "reject": 100e-6}
    data = DTData(loader_params=params, prepare=[{"step": "resample", "hz": 64}])
    result = analysis(data, classify_over="event", loop_over="subject", **BY_RUN).run()
    assert min(score(result, loop=subject) for subject in "123") > 0.55


def by_its_own_library(path, dataset):
    if path.suffix == ".gii":
        return np.atleast_2d(np.array([array.data.squeeze() for array in nibabel.load(path).darrays]))
    if ".nii" in path.suffixes:
        image = nibabel.load(path)
        values = image.get_fdata()
        return values if image.ndim == 2 else values.reshape(np.prod(values.shape[:3]), -1).T
    if path.suffix == ".mat":
        content = pymatreader.read_mat(path).values()
        values = [inner for value in content for inner in (value.values() if isinstance(value, dict) else [value])]
        (matrix,) = (value for value in values if getattr(value, "ndim", 0) > 1)
        return matrix.toarray() if hasattr(matrix, "toarray") else matrix
    raw = mne.io.read_raw(path, preload=True, verbose="ERROR").pick(list(dataset.axes.channels))
    windows = np.lib.stride_tricks.sliding_window_view(
        raw.get_data().astype(np.float32), len(dataset.axes.times), axis=1
    )
    return np.array([windows[:, (windows == epoch[:, None]).all(axis=(0, 2)).argmax()] for epoch in dataset.samples])


def test_every_format_file_loads_to_its_library_s_values_or_says_what_it_holds(real_data):
    loaded = 0
    for path in sorted((real_data / "formats").glob("*/*")):
        if path.suffix not in (".mat", ".nii", ".gz", ".gii", ".vhdr", ".edf", ".bdf"):
            continue
        params = {"path": path, "baseline": None} if path.suffix in (".vhdr", ".edf", ".bdf") else path
        try:
            dataset = DTData(loader_params=params).load()
        except InputError as error:
            assert any(word in str(error) for word in ("holds", "happen at the same moment")), str(error)
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            np.testing.assert_allclose(dataset.samples, by_its_own_library(path, dataset), rtol=1e-6, err_msg=path.name)
        loaded += 1
    assert loaded >= 20


@pytest.mark.parametrize("version", ["v7", "v73"])
def test_continuous_fieldtrip_data(real_data, version):
    path = real_data / f"formats/fieldtrip/bti_raw_{version}.mat"
    pd.DataFrame({"onset": [0.0]}).to_csv("e.csv", index=False)
    data = DTData(loader="mne", loader_params={"path": path, "events": "e.csv", "tmin": 0, "tmax": 0.05}).load()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = mne.io.read_raw_fieldtrip(path, None).get_data(list(data.axes.channels), stop=len(data.axes.times))
    np.testing.assert_allclose(data.samples[0], expected, rtol=1e-6)


def test_bids_events_label_every_event_s_volume(real_data):
    nibabel.save(nibabel.Nifti1Image(np.zeros((1, 1, 1, 30_000), np.uint8), np.eye(4)), "b.nii")
    for path in (real_data / "formats/bids_events").glob("*/*.tsv"):
        events = pd.read_csv(path, sep="\t")
        attributes = DTData(loader_params={"images": "b.nii", "events": path, "tr": 0.1}).attributes
        assert set(events.columns) <= set(attributes.columns)
        assert len(set(events.onset) - set(attributes.onset)) <= events.onset.diff().between(0, 0.1).sum(), path.name
