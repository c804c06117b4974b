"""Images, surfaces and sidecars as fMRI pipelines write them."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel.gifti import GiftiDataArray, GiftiImage, GiftiLabel, GiftiLabelTable, GiftiMetaData
from nilearn.image import resample_to_img
from support import write_job

from dt_core.data.atlas import regions_of
from dt_core.errors import InputError
from dt_data import DTData

RNG = np.random.default_rng(0)
VOLUMES = RNG.normal(100, 10, (4, 5, 3, 12)).astype(np.float32)
AFFINE = np.array([[-3, 0, 0, 10], [0, 3, 0, -8], [0, 0, 3, 4], [0, 0, 0, 1.0]])


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        nibabel.save(nibabel.Nifti1Image(content, AFFINE), path)
    else:
        Path(path).write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def events(path, *rows):
    return write(path, "\n".join(["onset\tduration\ttrial_type", *("\t".join(map(str, row)) for row in rows)]))


def volumes_of(kind, **params):
    return np.flatnonzero(DTData(loader_params=params).attributes.trial_type == kind).tolist()


def layout_of(images):
    return next(DTData(loader_params={"images": images}).parts(None)).layout


def gifti(path, arrays, side="", intent="NIFTI_INTENT_NONE", **more):
    meta = GiftiMetaData({"AnatomicalStructurePrimary": side} if side else {})
    darrays = [each if isinstance(each, GiftiDataArray) else GiftiDataArray(each, intent) for each in arrays]
    nibabel.save(GiftiImage(darrays=darrays, meta=meta, **more), path)
    return path


def test_sidecars_are_inherited_and_each_run_has_its_own_timing():
    write("dataset_description.json", {})
    write("task-x_bold.json", {"RepetitionTime": 2})
    write("task-y_bold.json", {"RepetitionTime": 9})
    write("sub-1/func/sub-1_task-x_run-2_bold.json", {"RepetitionTime": 1})
    for run in (1, 2):
        write(f"sub-1/func/sub-1_task-x_run-{run}_bold.nii", VOLUMES)
        events(f"sub-1/func/sub-1_task-x_run-{run}_events.tsv", (4, 4, "face"))
    stem = "sub-1/func/sub-1_task-x_run-{run}"
    assert volumes_of("face", images=f"{stem}_bold.nii", events=f"{stem}_events.tsv") == [2, 3, 16, 17, 18, 19]


@pytest.mark.parametrize(
    ("sidecar", "expected"),
    [
        ({"RepetitionTime": 2}, [3, 4]),
        ({"RepetitionTime": 2, "StartTime": 1}, [2, 3]),
        ({"VolumeTiming": [0, 1, 2, 3, 4, 6, 7, 8, 12, 13, 14, 15]}, [5, 6, 7]),
    ],
)
def test_a_sidecar_says_when_the_volumes_were_taken(sidecar, expected):
    write("b.json", sidecar)
    assert volumes_of("face", images=write("b.nii", VOLUMES), events=events("e.tsv", (4.5, 4, "face"))) == expected


def test_presses_and_rows_with_no_type_take_nothing_from_trials_and_are_not_rest():
    rows = [(2, 6, "face"), (4.4, 0, "press"), (3, 7, "n/a"), ("n/a", 0, "face"), (14.2, 0, "press")]
    data = DTData(loader_params={"images": write("b.nii", VOLUMES), "events": events("e.tsv", *rows), "tr": 2})
    expected = ["rest", "face", "face", "face", "?", "rest", "rest", "press"]
    assert data.attributes.trial_type.fillna("?").tolist()[:8] == expected


def test_maps_on_the_fifth_axis_are_samples():
    samples = DTData(loader_params=write("afni.nii", VOLUMES[:, :, :, None])).load().samples
    np.testing.assert_array_equal(samples, VOLUMES.reshape(-1, 12).T)


def test_an_atlas_on_another_grid_is_resampled_as_by_nilearn():
    affine = np.array([[2, 0, 0, -2.3], [0, 2, 0, -10.4], [0, 0, 2, 1.3], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(RNG.integers(0, 5, (9, 10, 7)).astype(np.int16), affine), "atlas.nii")
    places, names = regions_of([Path("atlas.nii")], layout_of(write("b.nii", VOLUMES)))
    expected = resample_to_img("atlas.nii", "b.nii", interpolation="nearest").get_fdata().ravel()
    np.testing.assert_array_equal(np.array([*names, 0])[places], expected)


def test_a_map_keeps_the_form_codes_of_its_data(command):
    image = nibabel.Nifti1Image(VOLUMES, AFFINE)
    image.set_sform(AFFINE, "mni")
    image.set_qform(AFFINE, "scanner")
    nibabel.save(image, "b.nii")
    pd.DataFrame({"category": list("ab") * 6, "run": np.arange(12) // 4}).to_csv("t.csv", index=False)
    data = {"loader_params": {"images": "b.nii"}, "attributes": "t.csv"}
    assert command(write_job(data_section=data, analysis={"map": {"type": "searchlight", "radius_mm": 3}}))[0] == 0
    header = nibabel.load(next(Path("results").glob("*.nii.gz"))).header
    assert (header["sform_code"], header["qform_code"]) == (4, 1)


def test_hemispheres_go_by_their_metadata():
    left, right = RNG.random((2, 3, 6), np.float32)
    files = [gifti("a_left.func.gii", right, "CortexRight"), gifti("b_left.func.gii", left, "CortexLeft")]
    np.testing.assert_array_equal(DTData(loader_params={"images": files}).load().samples, np.hstack([left, right]))


def test_a_label_file_names_the_regions_of_a_sparse_surface():
    index = GiftiDataArray(np.array([1, 4, 5], np.int32), "NIFTI_INTENT_NODE_INDEX")
    path = gifti("s.func.gii", [index, *RNG.random((2, 3), np.float32)], "CortexLeft")
    table = GiftiLabelTable()
    for key, name in enumerate(["???", "V1", "MT"]):
        table.labels.append(GiftiLabel(key))
        table.labels[-1].label = name
    labels = [np.array([1, 2, 1, 1, 0, 1], np.int32)]
    atlas = gifti("l.label.gii", labels, "CortexLeft", "NIFTI_INTENT_LABEL", labeltable=table)
    places, names = regions_of([Path(atlas)], layout_of(path))
    assert np.array([*names, None])[places].tolist() == ["MT", None, "V1"]
    with pytest.raises(InputError, match="another mesh or hemisphere"):
        regions_of([Path(gifti("r.label.gii", labels, "CortexRight", "NIFTI_INTENT_LABEL"))], layout_of(path))


@pytest.mark.parametrize("ending", ["npy", "csv"])
def test_a_connectivity_matrix_is_one_sample(ending):
    matrices = [np.corrcoef(RNG.standard_normal((5, 30))) for _ in range(3)]
    for subject, matrix in enumerate(matrices):
        np.save(f"{subject}.npy", matrix)
        pd.DataFrame(matrix, list("abcde"), list("abcde")).to_csv(f"{subject}.csv")
    samples = DTData(loader_params=f"{{subject}}.{ending}").load().samples
    np.testing.assert_allclose(samples, [matrix[np.triu_indices(5, 1)] for matrix in matrices], rtol=1e-6)


@pytest.mark.parametrize("form", ["bare", "infinite diagonal", "numbered", "numbered both ways", "reordered"])
def test_a_connectivity_table_as_people_save_it(form):
    matrix = np.corrcoef(RNG.standard_normal((5, 30)))
    table = pd.DataFrame(matrix, range(1, 6), range(1, 6))
    if form == "reordered":
        table.set_axis(list("abcde")).set_axis(list("abcde"), axis=1).iloc[::-1, ::-1].to_csv("c.csv")
    elif "numbered" in form:
        table.to_csv("c.csv", index="both" in form)
    else:
        np.savetxt("c.csv", matrix + np.diag([np.inf if "infinite" in form else 0] * 5))
    np.testing.assert_allclose(DTData(loader_params="c.csv").load().samples, [matrix[np.triu_indices(5, 1)]], rtol=1e-6)


@pytest.mark.parametrize("run", ["{run}", "*"])
def test_each_run_is_shifted_by_its_own_volumes(run):
    for number, tr in ((1, 2), (2, 1)):
        write(f"b{number}.nii", (tr * np.arange(12, dtype=np.float32)).reshape(1, 1, 1, 12))  # a clock
        write(f"b{number}.json", {"RepetitionTime": tr})
        events(f"e{number}.tsv", (2, 1, "face"))
    params = {"images": f"b{run}.nii", "events": f"e{run}.tsv"}
    data = DTData(loader_params=params, prepare=[{"step": "shift", "seconds": 6}]).load()
    assert data.samples[data.attributes.trial_type == "face"].ravel().tolist() == [8, 8]


def test_regions_with_no_voxel_are_named_in_the_report(command):
    write("b.nii", VOLUMES)
    write("mask.nii", np.arange(60, dtype=np.int16).reshape(4, 5, 3) // 20)
    write("atlas.nii", np.arange(60, dtype=np.int16).reshape(4, 5, 3) // 20 + 5)
    pd.DataFrame({"category": list("ab") * 6, "run": np.arange(12) // 4}).to_csv("t.csv", index=False)
    data = {"loader_params": {"images": "b.nii", "mask": "mask.nii"}, "attributes": "t.csv"}
    command(write_job(data_section=data, analysis={"map": {"type": "regions", "atlas": "atlas.nii"}}))
    assert "no voxel in the data (5)" in Path("results/job_report.html").read_text("utf-8")
