from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel.cifti2 import BrainModelAxis, SeriesAxis
from nibabel.gifti import GiftiDataArray, GiftiImage
from nilearn.datasets import load_fsaverage
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from support import classic, write_job

from dt_core.data.templates import Mesh
from dt_core.spaces.geodesics import discs

SIDE, LABELS, RUNS = 9, np.arange(24) % 2, np.arange(24) // 8
CELLS = np.argwhere(np.ones((SIDE - 1, SIDE - 1))) @ [SIDE, 1]
TRIANGLES = np.vstack([CELLS[:, None] + [0, 1, SIDE], CELLS[:, None] + [1, SIDE + 1, SIDE]]).astype(np.int32)
FLAT = 2.0 * np.argwhere(np.ones((SIDE, SIDE)))
# A sheet that is folded back on itself, so that its two ends nearly touch.
FOLDED = np.column_stack([np.abs(FLAT[:, 0] - 8) * 0.99, FLAT[:, 1], (FLAT[:, 0] - 8) * np.sqrt(1 - 0.99**2)])


def test_discs_on_a_sphere_are_its_caps():
    sphere = load_fsaverage()["sphere"].parts["left"]
    points = sphere.coordinates.astype(float)
    found = discs(Mesh(points, sphere.faces), 15)[::97].toarray()
    along = 100 * np.arccos((points[::97] @ points.T / 100**2).clip(-1, 1))
    assert found[along < 15 * 0.96].all() and not found[along > 15 * 1.01].any()


def write_study(kind, subjects):
    rng = np.random.default_rng(0)
    for side, x in (("L", -30), ("R", 30)):
        points = GiftiDataArray((FOLDED + np.array([x, 0, 0])).astype(np.float32), "pointset")
        nibabel.save(GiftiImage(darrays=[points, GiftiDataArray(TRIANGLES, "triangle")]), f"hemi-{side}.surf.gii")
    pd.DataFrame({"category": LABELS, "run": RUNS}).to_csv("labels.csv", index=False)
    for subject in range(subjects):
        values = rng.standard_normal((24, 2, SIDE**2), np.float32)
        values[:, 1, : 2 * SIDE] += 3 * LABELS[:, None]
        Path(f"s{subject}.csv").write_bytes(Path("labels.csv").read_bytes())
        if kind == "gifti":
            for side, own in zip("LR", values.swapaxes(0, 1), strict=True):
                nibabel.save(GiftiImage(darrays=list(map(GiftiDataArray, own))), f"s{subject}_hemi-{side}.func.gii")
        else:
            cortex = [
                BrainModelAxis.from_surface(np.arange(1, SIDE**2), SIDE**2, name)
                for name in ("CortexLeft", "CortexRight")
            ]
            places = cortex[0] + cortex[1] + BrainModelAxis.from_mask(np.ones((1, 1, 2)), "ThalamusLeft", np.eye(4))
            series = np.hstack([values[..., 1:].reshape(24, -1), values[:, 0, :2]])
            nibabel.save(nibabel.Cifti2Image(series, (SeriesAxis(0, 2, 24), places)), f"s{subject}.dtseries.nii")
    images = "s{subject}_hemi-*.func.gii" if kind == "gifti" else "s{subject}.dtseries.nii"
    return {"loader_params": {"images": images}, "attributes": "s{subject}.csv"}, values


@pytest.mark.parametrize("kind", ["gifti", "cifti"])
@pytest.mark.parametrize("method", ["cluster", "tfce"])
def test_a_searchlight_follows_the_cortex_and_is_written_as_it_came(command, kind, method):
    data, last = write_study(kind, 7)
    settings = {"loop_over": "subject", "scaling_method": "none", "group_test": {"method": method}}
    settings["map"] = {"type": "searchlight", "radius_mm": 3, "surface": "hemi-*.surf.gii"}
    status, text = command(write_job(data_section=data, model=classic("GNB"), analysis=settings))
    assert status == 0, text

    def right(name):
        if kind == "gifti":
            return nibabel.load(f"results/job_{name}_hemi-R.func.gii").agg_data()
        return np.r_[np.nan, nibabel.load(f"results/job_{name}.dscalar.nii").get_fdata()[0, SIDE**2 - 1 : -2]]

    for vertex in (12, 40, 77):
        near = np.linalg.norm(FLAT - FLAT[vertex], axis=1) <= 3
        predicted = cross_val_predict(GaussianNB(), last[:, 1, near], LABELS, groups=RUNS, cv=LeaveOneGroupOut())
        assert right("6_map")[vertex] == pytest.approx((predicted == LABELS).mean())
    p = right("group_p")
    assert (p[1 : 2 * SIDE] < 0.05).all() and (p[-3 * SIDE :] > 0.05).all()  # though the two ends touch in space
    clusters = pd.read_csv("results/job_clusters.tsv", sep="\t").query("significant == 1")
    assert clusters.peak_hemisphere.tolist() == ["right"] and Path("results/job_figures/searchlight.svg").exists()


def test_a_mesh_of_another_size_is_refused(command):
    settings = {"map": {"type": "searchlight", "radius_mm": 6, "surface": "fsaverage5"}}
    status, text = command(write_job(data_section=write_study("gifti", 1)[0], analysis=settings))
    assert status == 2 and "vertices up to 81, but this mesh has 10,242" in text


def test_an_atlas_may_be_a_file_for_each_hemisphere(command):
    data = write_study("gifti", 1)[0]
    for side in "LR":
        labels = GiftiDataArray((np.arange(SIDE**2) // 45 + 1).astype(np.int32), "label")
        nibabel.save(GiftiImage(darrays=[labels]), f"{side}.label.gii")
    command(
        write_job(
            data_section=data, analysis={"map": {"type": "regions", "atlas": "*.label.gii", "names": ["V1", "MT"]}}
        )
    )
    found = pd.read_csv("results/job_map.tsv", sep="\t").set_index("region").value
    assert len(found) == 4 and found.idxmax() == "V1 (right)"
