"""Whole BIDS folders and SPM models."""

import shutil
from pathlib import Path

import mne
import nibabel
import numpy as np
import pandas as pd
import pytest
import scipy.io
from fmriprep import MOTION, SPACE, write_rest, write_task
from nilearn.maskers import NiftiLabelsMasker
from support import analysis

from dt_core.errors import InputError
from dt_core.steps.glm import Glm
from dt_data import DTData
from dt_output import DTOutput

GLM, FUNC = [{"step": "glm", "per": "trial"}], "study/derivatives/fmriprep/sub-{subject}/func"


def folder(prepare=GLM, **params):
    return DTData(loader="bids", loader_params={"root": "study", **params}, prepare=prepare)


def test_a_folder_gives_what_its_files_give_by_name():
    write_task(subjects=2, size=6)
    stem = "sub-{subject}_task-objects_run-{run}"
    params = {
        "images": f"{FUNC}/{stem}_{SPACE}_desc-preproc_bold.nii.gz",
        "events": f"study/sub-{{subject}}/func/{stem}_events.tsv",
        "confounds": f"{FUNC}/{stem}_desc-confounds_timeseries.tsv",
    }
    named = DTData(loader_params=params, prepare=GLM, attributes={"path": "study/participants.tsv", "on": "subject"})
    for data in (folder(confounds="motion"), folder(root="study/derivatives/fmriprep", confounds={"columns": MOTION})):
        np.testing.assert_array_equal(data.samples, named.samples)
        pd.testing.assert_frame_equal(data.attributes, named.attributes.drop(columns="participant_id"), check_like=True)
    assert set(folder(subjects=["sub-02"]).attributes.subject) == {2}


def test_what_a_folder_leaves_open_is_asked_for():
    write_task(subjects=2, size=6)
    for file in list(Path("study/derivatives").rglob(f"*{SPACE}*")):
        shutil.copy(file, str(file).replace(SPACE, "space-T1w"))
    assert "MNI" in folder().inputs()[0].name and "T1w" in folder(space="T1w").inputs()[0].name
    for params, message in (
        ({"space": "T1"}, 'Did you mean "T1w"'),
        ({"task": "object"}, 'Did you mean "objects"'),
        ({"subjects": [5]}, 'no subject "5"'),
        ({"derivatives": False}, "no sub-\\* folder with fMRI"),
        ({"tmin": 0}, 'no parameter of the nifti loader "tmin"'),
    ):
        with pytest.raises(InputError, match=message):
            folder(**params).load()


def test_an_eeg_folder_with_sessions_gets_a_first_job(command):
    rng = np.random.default_rng(0)
    for subject, session in np.ndindex(2, 3):
        stem = Path(f"study/sub-{subject}/ses-{session}/eeg/sub-{subject}_ses-{session}_task-x")
        stem.parent.mkdir(parents=True)
        raw = mne.io.RawArray(
            rng.standard_normal((3, 3000)) * 1e-5, mne.create_info(["Cz", "Pz", "X"], 100, "eeg"), verbose="error"
        )
        raw.save(f"{stem}_eeg.fif", verbose="error")
        events = pd.DataFrame(
            {"onset": 1 + 2 * np.arange(12), "duration": 0, "trial_type": rng.permutation(list("ab") * 6)}
        )
        events.to_csv(f"{stem}_events.tsv", sep="\t", index=False)
    Path("study/dataset_description.json").write_text("{}")
    Path("study/task-x_channels.tsv").write_text("name\ttype\nCz\tEEG\nPz\tEEG\nX\tEOG\n")
    data = folder([], tmin=0, tmax=0.5).load()
    assert data.samples.shape == (72, 2, 51) and data.attributes.groupby(["subject", "session"]).ngroups == 6
    assert command("init", "study")[0] == command("study_job.json")[0] == 0


def test_betas_are_kept_until_something_that_they_depend_on_changes(monkeypatch):
    write_task(subjects=2, size=6)
    fits, reduce = [], Glm.reduce
    monkeypatch.setattr(Glm, "reduce", lambda *given: fits.append(1) or reduce(*given))

    def planned():
        fits.clear()
        settings = {"classify_over": "trial_type", "group_by": "run", "loop_over": "subject"}
        plan = analysis(folder(confounds="motion"), output=DTOutput(), **settings).plan()
        return len(fits), [(loop.digest, loop.part.layout.axes.digest()) for loop in plan.loops], plan.reading_notes

    first = planned()
    assert first[0] == 5 and planned() == (0, *first[1:])
    next(Path("results/.delineate/.betas").iterdir()).write_bytes(b"PK")
    assert planned() == (1, *first[1:])
    next(Path("study/derivatives").rglob("*bold.json")).write_text('{"RepetitionTime": 2}')
    table = next(Path("study/sub-02").rglob("*run-2_events.tsv"))
    table.write_text(table.read_text().replace("1.0", "1.5"))
    assert planned()[0] in (1, 2) and planned()[1] != first[1]


def test_a_connectome_equals_nilearn_s():
    write_rest(subjects=4)
    data = folder([{"step": "connectivity", "atlas": "atlas_dseg.nii.gz"}], confounds="motion").load()
    image, table = (next(Path("study").rglob(f"sub-03*{ending}")) for ending in ("bold.nii.gz", "timeseries.tsv"))
    masker = NiftiLabelsMasker("atlas_dseg.nii.gz", detrend=True, standardize=None)
    series = masker.fit_transform(image, confounds=pd.read_csv(table, sep="\t")[MOTION])
    np.testing.assert_allclose(data.samples[2], np.arctanh(np.corrcoef(series.T)[np.triu_indices(16, 1)]), atol=1e-4)
    assert data.attributes.site.tolist() == [1, 2, 3, 4] and data.axes.features[0] == "1 – 2"


def test_an_spm_model_gives_the_betas_of_its_conditions():
    regressors = ["face*bf(1)", "face*bf(2)", "facexrt^1*bf(1)", "toolbox*bf(1)", "R1"]
    names = [*(f"Sn({run}) {name}" for run in (1, 2) for name in regressors), "Sn(1) constant", "Sn(2) constant"]
    files = [f"beta_{number + 1:04}.nii" for number in range(len(names))]
    for number, file in enumerate(files):
        nibabel.save(nibabel.Nifti1Image(np.full((2, 2, 2), number + 1.0) * (number != 8), np.eye(4)), file)
    betas = np.rec.fromarrays([np.array([f"C:\\study\\{file}" for file in files], object)], names="fname")
    scipy.io.savemat("SPM.mat", {"SPM": {"xX": {"name": np.array(names, object)}, "Vbeta": betas}})
    data = DTData(loader_params="SPM.mat").load()
    assert data.samples[:, 0].tolist() == [1, 4, 6]
    assert data.attributes.to_numpy().tolist() == [["face", 1], ["toolbox", 1], ["face", 2]]


@pytest.mark.parametrize("confounds", ["motion", None])
def test_volumes_before_the_signal_is_steady_have_no_effect(confounds):
    write_rest(subjects=4)
    step = [{"step": "connectivity", "atlas": "atlas_dseg.nii.gz"}]
    image, path = (next(Path("study").rglob(f"sub-01*{ending}")) for ending in ("bold.nii.gz", "timeseries.tsv"))
    table = pd.read_csv(path, sep="\t")
    table.assign(non_steady_state_outlier00=1 * (table.index == 0)).to_csv(path, sep="\t", index=False)
    before, loaded = folder(step, confounds=confounds).samples, nibabel.load(image)
    nibabel.save(nibabel.Nifti1Image(loaded.get_fdata() * (1 + (table.index == 0)), loaded.affine), image)
    np.testing.assert_allclose(folder(step, confounds=confounds).samples, before, atol=1e-6)


def test_every_run_that_is_lost_is_named_and_the_others_go_on():
    write_task(subjects=3, runs=4, size=6)
    Path("study/sub-01/func/sub-01_task-objects_run-1_events.tsv").unlink()
    Path("study/sub-01/func/sub-01_task-objects_run-9_bold.nii.gz").touch()
    path = next(Path("study").rglob("sub-03*run-2*timeseries.tsv"))
    table = pd.read_csv(path, sep="\t")
    table.assign(non_steady_state_outlier00=1 * (table.index < 40)).to_csv(path, sep="\t", index=False)
    people = Path("study/participants.tsv")
    people.write_text("".join(people.read_text().splitlines(keepends=True)[:-1]))
    data = folder(exclude="sub-2_run-3")
    runs = data.attributes.groupby("subject").run.unique()
    assert runs.map(list).to_dict() == {1: [2, 3, 4], 2: [1, 2], 3: [1, 3, 4]}
    assert data.attributes.memory.isna().equals(data.attributes.subject == 3)
    warned = " ".join(text for text, is_warning in data.notes().items() if is_warning)
    assert all(
        part in warned
        for part in ("sub-01_task-objects_run-9", '"events" file', "40 of its 64", "no row for subject 3")
    )
