import json
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy.spatial.distance import pdist, squareform

from dt_analysis import DTAnalysis
from dt_core.errors import InputError
from dt_core.stimuli.rdm_files import read_rdm
from dt_data import DTData
from dt_model import DTModel

NAMES = [f"item{number}" for number in range(12)]
SHAPE, COLOUR, JUNK = np.random.default_rng(0).standard_normal((3, 12, 2))
FEATURES = {
    name: {"path": "items.tsv", "on": "item", "columns": [f"{name}0", f"{name}1"]}
    for name in ("shape", "colour", "junk")
}


def study(subjects=6, width=40, informative=slice(None), colour=0.0):
    rng, (subject, run, item) = np.random.default_rng(1), np.indices((subjects, 4, 12)).reshape(3, -1)
    samples = rng.standard_normal((len(item), width))
    samples[:, informative] += (np.hstack([SHAPE, colour * COLOUR]) @ rng.standard_normal((subjects, 4, width)))[
        subject, item, informative
    ]
    columns = {
        f"{name}{n}": values[:, n] for name, values in zip(FEATURES, (SHAPE, COLOUR, JUNK), strict=True) for n in (0, 1)
    }
    pd.DataFrame({"item": NAMES, **columns})[::-1].to_csv("items.tsv", sep="\t", index=False)
    return samples, {"subject": subject, "run": run, "item": np.array(NAMES)[item]}


def rsa(data, model=None, **settings):
    settings = {"group_by": "run", "loop_over": "subject"} | settings
    model = DTModel(rsa={"conditions": "item", "features": FEATURES} | (model or {}))
    return DTAnalysis(DTData(*data), model, **{key: value for key, value in settings.items() if value != ""})


def test_the_true_description_wins_and_reaches_the_ceiling():
    result = rsa(study(), generalize="both", permutations=99).run()
    tests, pairs = result.inference.set_index("features"), result.comparison.set_index(["features_a", "features_b"])
    assert tests.p_holm["shape"] < 0.01 and tests.p["junk"] > 0.05 and tests.p_below_ceiling["shape"] > 0.05
    assert pairs.p_holm["shape", "junk"] < 0.05 < pairs.p["colour", "junk"]
    assert (result.summary.query("features == 'shape' and loop != 'group'").p == 0.01).all()
    assert "shape fits best" in next(result.report.answers()) and set(result.figures) == {"candidates", "rdms", "mds"}


def test_a_weighted_combination_beats_its_parts_only_if_both_matter():
    for colour, least, most in ((1, 0.1, 1), (0, -0.05, 0.01)):
        means = rsa(study(colour=colour), {"fit": True}).run().group.set_index("features").value
        assert least < means["weighted"] - means[["shape", "colour"]].max() < most


def test_a_subject_who_lacks_a_condition_is_matched_by_name():
    samples, attributes = study()
    kept = (attributes["subject"] > 0) | (attributes["item"] != "item0")
    result = rsa((samples[kept], {name: values[kept] for name, values in attributes.items()})).run()
    own = result.summary.query("features == 'shape'")
    assert own.n.tolist()[:2] == [11, 12] and own.value.min() > 0.85 and "11 of 12 conditions" in result.warnings[0]


def test_a_searchlight_and_a_time_course_find_the_effect(command):
    samples, attributes = study(7, 48, slice(0, 12))
    nibabel.save(nibabel.Nifti1Image(samples.T.reshape(8, 3, 2, -1), np.diag([4.0, 4, 4, 1])), "b.nii")
    pd.DataFrame(attributes).to_csv("b.csv", index=False)
    settings = {
        "group_by": "run",
        "loop_over": "subject",
        "map": {"type": "searchlight", "radius_mm": 4},
        "permutations": 19,
    }
    job = {
        "data": {"loader_params": "b.nii", "attributes": "b.csv"},
        "model": {"rsa": {"conditions": "item", "features": FEATURES}},
    }
    Path("job.json").write_text(json.dumps(job | {"analysis": settings}))
    assert command("job.json")[0] == 0
    p, own = (nibabel.load(f"results/job_{name}.nii.gz").get_fdata() for name in ("group_shape_p", "0_shape_map_p"))
    assert (p[:2] < 0.05).all() and (p[4:] > 0.05).all() and np.median(own[0]) <= 0.05 < own[4:].min()
    epochs = samples.reshape(-1, 8, 6).mT, attributes, {"names": ["channel", "time"], "times": np.arange(8) / 10}
    course = rsa(epochs, map={"type": "time"}).run().map.query("loop == 'group' and features == 'shape'")
    assert (course.p <= 0.05).tolist() == [True] * 2 + [False] * 6


def test_another_result_s_rdms_can_be_the_candidate():
    rsa(study()).run().rdms.to_csv("fmri_rdms.tsv", sep="\t", index=False)
    assert rsa(study(2, 30), {"features": {"fmri": {"rdm": "fmri_rdms.tsv"}}}).run().group.value[0] > 0.85


@pytest.mark.parametrize("form", ["named", "rows reordered", "lower triangle", "npy", "vector", "mat"])
def test_an_rdm_as_people_save_it(form):
    square = squareform(pdist(SHAPE))
    table, path, names = pd.DataFrame(square, NAMES, NAMES), Path("m.csv"), None
    if form in ("npy", "vector", "mat"):
        path, names = Path("m.mat" if form == "mat" else "m.npy"), NAMES
        np.save("m.npy", pdist(SHAPE) if form == "vector" else square)
        scipy.io.savemat("m.mat", {"rdm": square})
        with pytest.raises(InputError, match="never matched by position"):
            read_rdm(path)
    else:
        changed = {"named": table, "rows reordered": table[::-1], "lower triangle": table.where(np.tri(12, dtype=bool))}
        changed[form].to_csv(path, index_label="item")
    np.testing.assert_allclose(read_rdm(path, names).loc[NAMES, NAMES], square)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ({}, {"group_by": ""}, 'Add "group_by": "run" for a cross-validated'),
        ({}, {"loop_over": ""}, "do not line up between people"),
        ({"conditions": "run", "features": {"a": {"attributes": "run"}}}, {}, "each condition in two values of run"),
        ({"features": {"a": {"attributes": "item"}}}, {}, "equally far apart"),
        ({"features": {"a": {"rdm": "few.csv"}}}, {}, "lacks the conditions item5"),
        ({"features": {"a": {"rdm": "alike.csv"}}}, {}, "holds similarities"),
        ({"features": {"a": {"attributes": "item", "path": "items.tsv"}}}, {}, "exactly one of"),
        ({"fit": ["shap"]}, {}, 'Did you mean "shape"'),
        ({}, {"xval_type": "kfold"}, "RSA needs no splits"),
    ],
)
def test_what_cannot_work_is_named(model, settings, message):
    pd.DataFrame(squareform(pdist(SHAPE[:5])), NAMES[:5], NAMES[:5]).to_csv("few.csv")
    pd.DataFrame(np.corrcoef(np.hstack([SHAPE, COLOUR])), NAMES, NAMES).to_csv("alike.csv")
    with pytest.raises(InputError, match=message):
        rsa(study(2), model, **settings).plan()
