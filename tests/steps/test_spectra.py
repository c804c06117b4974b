import mne
import numpy as np
import pytest
from scipy.signal import detrend
from support import BY_RUN, classic

from dt_analysis import DTAnalysis
from dt_core.errors import InputError
from dt_data import DTData
from dt_model import DTModel

NAMES, ONSETS = ["C3", "Cz", "C4"], np.arange(4, 56, 4.0)
WINDOW = {"tmin": 0, "tmax": 1, "baseline": None}


@pytest.fixture
def raw(_work_in_an_empty_folder):
    with mne.use_log_level("ERROR"):
        values = 1e-5 * np.random.default_rng(0).standard_normal((3, 12000)) + 1e-3
        recording = mne.io.RawArray(values, mne.create_info(NAMES, 200, "eeg"))
        recording.set_annotations(mne.Annotations(ONSETS, 0, "go")).save("a_raw.fif", fmt="double")
        yield recording


def prepared(*steps):
    return DTData(loader_params={"path": "a_raw.fif", **WINDOW}, prepare=list(steps))


def cut(values):
    return np.stack([values[..., start : start + 201] for start in (200 * ONSETS).astype(int)])


BANK = {"step": "filter_bank", "bands": {"beta": [13, 30], "theta": [4, 8]}}


def test_a_filter_bank_filters_the_recording_and_not_each_epoch(raw):
    expected = cut(np.stack([raw.copy().filter(*band).get_data() for band in ((4, 8), (13, 30))], axis=1))
    data = prepared(BANK)
    assert data.axes.names == ("channel", "frequency", "time") and data.axes.bands == ("theta", "beta")
    np.testing.assert_allclose(data.samples, expected, atol=1e-9)
    later = prepared({"step": "crop", "tmin": 0.2}, {"step": "resample", "hz": 100}, BANK).samples
    np.testing.assert_allclose(later[..., :-12], expected[..., 40::2][..., :-12], atol=2e-7)


def test_no_filter_reaches_across_a_break(raw):
    values = raw.get_data()
    values[:, 1900:] += 1
    broken = mne.io.RawArray(values, raw.info).set_annotations(raw.annotations + mne.Annotations(9.5, 0, "boundary"))
    broken.save("a_raw.fif", fmt="double", overwrite=True)
    assert np.abs(prepared(BANK).samples[:2]).max() < 1e-4


def test_wavelets_equal_mne_s_on_the_whole_recording(raw):
    frequencies = np.array([6.0, 12, 18])
    whole = mne.time_frequency.tfr_array_morlet(raw.get_data()[None], 200, frequencies, 5, output="power")[0]
    data = prepared({"step": "time_frequency", "frequencies": {"from": 6, "to": 18, "step": 6}, "cycles": 5})
    np.testing.assert_allclose(data.axes.times, np.arange(26) / 25)
    np.testing.assert_allclose(10.0**data.samples, cut(whole)[..., ::8], rtol=0.02, atol=1e-12)


def test_spectra_equal_mne_s(raw):
    options = {"n_fft": 100, "n_overlap": 50, "fmin": 4, "fmax": 40}
    density, frequencies = mne.time_frequency.psd_array_welch(cut(raw.get_data()), 200, **options)
    data = prepared({"step": "power", "window": 0.5, "fmin": 4, "fmax": 40})
    np.testing.assert_allclose(data.samples, np.log10(density), atol=1e-3)
    np.testing.assert_allclose(data.axes.frequencies, frequencies)
    bands = prepared({"step": "power", "window": 0.5, "bands": ["alpha", [20, 30]], "log": False}).samples
    np.testing.assert_allclose(bands[..., 0], 2 * density[..., 2:5].sum(axis=-1), rtol=1e-3)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"step": "power", "bands": {"x": [10.2, 10.4]}}, 'none in the band "x"'),
        ({"step": "filter_bank", "bands": [[90, 120]]}, "no frequency above 100 Hz"),
        ({"step": "filter_bank", "bands": ["alhpa"]}, 'Did you mean "alpha"'),
        ({"step": "detrend"}, "could mean two things"),
    ],
)
def test_refusals_name_the_cause(raw, step, message):
    with pytest.raises(InputError, match=message):
        prepared(step).load()


def test_detrend_along_time_is_within_each_epoch(raw):
    np.testing.assert_allclose(
        prepared({"step": "detrend", "along": "time"}).samples, detrend(cut(raw.get_data())), atol=1e-9
    )


CAP = ["Fp1", "Fp2", "F3", "Fz", "F4", "T7", "C3", "Cz", "C4", "T8", "P3", "Pz", "P4", "O1", "O2"]


def study(prepare, kind, *steps, **keys):
    """In 6 subjects, a burst of 20 Hz at C3 in the second half of one class's epochs."""
    rng, times, labels = np.random.default_rng(0), np.arange(100) / 100, np.arange(240) % 2
    samples = rng.standard_normal((240, len(CAP), 100))
    samples[:, CAP.index("C3")] += (
        2 * labels[:, None] * (times > 0.5) * np.sin(40 * np.pi * times + rng.uniform(0, 7, (240, 1)))
    )
    labels, samples = labels[order := rng.permutation(240)], samples[order]
    attributes = {"label": labels, "run": np.arange(240) // 20 % 2, "subject": np.arange(240) // 40}
    data = DTData(
        samples, attributes, {"names": ["channel", "time"], "times": times, "channels": CAP}, prepare=[prepare]
    )
    settings = {"classify_over": "label", "loop_over": "subject", "map": {"type": kind, **keys}, "steps": list(steps)}
    return DTAnalysis(data, DTModel(**classic("LDA")), **BY_RUN, **settings).run()


WAVELETS = {"step": "time_frequency", "frequencies": [5, 10, 20, 40], "hz": 10, "cycles": 5}


def test_maps_find_the_frequency():
    result = study({"step": "power", "window": 0.2}, "frequency")
    assert (
        result.clusters.query("significant == 1").peak_frequency.tolist() == [20]
        and "frequency_course" in result.figures
    )
    result = study(BANK, "frequency", {"step": "csp", "components": 2})
    assert result.map.query("loop == 'group' and value > 0.8").band.tolist() == ["beta"] and "bands" in result.figures


def test_maps_find_the_time_and_frequency():
    result = study(WAVELETS, "time_frequency")
    (cluster,) = result.clusters.query("significant == 1").itertuples()
    assert cluster.peak_frequency == 20 and cluster.peak_time > 0.5 and "frequency_by_time" in result.figures


def test_a_sensor_searchlight_clusters_over_mne_s_neighbours():
    result = study(WAVELETS, "sensor_searchlight")
    with mne.use_log_level("ERROR"):
        touching = mne.channels.find_ch_adjacency(mne.create_info(CAP, 1, "eeg").set_montage("colin27_1005"), "eeg")[0]
    late = result.map.query("loop == 'group' and abs(time - 0.8) < 0.01")
    assert set(late.query("value > 0.75").channel) == {CAP[n] for n in touching[[CAP.index("C3")]].nonzero()[1]}
    assert (
        len(result.clusters.query("significant == 1")) == 1
        and {"channel_by_time", "topography"} <= result.figures.keys()
    )
