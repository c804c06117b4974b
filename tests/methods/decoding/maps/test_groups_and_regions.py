from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import BY_RUN, analysis

from dt_core.errors import InputError

AXES = {"voxels": np.argwhere(np.ones((6, 2, 1))), "grid": (6, 2, 1), "affine": np.diag([8.0, 8, 8, 1])}
PEOPLE = pd.DataFrame({"group": ["patient", "control"] * 6, "age": np.arange(12) ** 1.5 + 20, "site": list("xyz") * 4})


def study(subjects=12, people=PEOPLE):
    """Patients have an effect in the first four voxels."""
    rng, subject = np.random.default_rng(0), np.arange(subjects).repeat(40)
    attributes = people.iloc[subject].assign(
        subject=subject, category=np.arange(len(subject)) % 2, run=np.arange(len(subject)) // 10 % 4
    )
    samples = rng.standard_normal((len(subject), 12))
    samples[:, :4] += 2 * ((attributes.group == "patient") * attributes.category).to_numpy()[:, None]
    return samples, attributes, AXES


def image(name, values):
    nibabel.save(nibabel.Nifti1Image(np.reshape(values, (6, 2, 1, -1)).astype(np.float32), AXES["affine"]), name)
    return name


def regions(data, group_test=None, **keys):
    keys = keys if "masks" in keys else {"atlas": image("atlas.nii", np.arange(12) // 4 + 1)} | keys
    return analysis(
        data, "ridge", **BY_RUN, loop_over="subject", map={"type": "regions", **keys}, group_test=group_test or {}
    )


def test_a_difference_between_groups_is_the_two_sample_t_and_leaves_out_who_lacks_a_group():
    result = regions(study(people=PEOPLE.assign(group=PEOPLE.group.mask(PEOPLE.index == 3))), {"test": "group"}).run()
    scores = (
        result.map.query("loop != 'group'").astype({"loop": int}).pivot(index="loop", columns="region", values="value")
    )
    group = result.map.query("loop == 'group'")
    np.testing.assert_allclose(
        group.t, stats.ttest_ind(scores[::2], scores.drop(index=3).loc[1::1].query("loop % 2 == 1")).statistic
    )
    assert "(region 1)" in next(result.report.answers()) and "effect" in result.figures
    assert (group.p <= 0.05).tolist() == [True, False, False]
    assert "leaves out subject 3," in result.warnings[0] and "higher for patient than for control" in next(
        result.report.answers()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "site"}, "a number or two groups, but it is x, y, z"),
        ({"test": "run"}, "one value for each subject"),
        ({"test": "agee"}, 'Did you mean "age"'),
        ({"test": "age", "covariates": "twice"}, "determine"),
    ],
)
def test_a_test_that_cannot_be_made_is_refused_before_any_training(options, message):
    with pytest.raises(InputError, match=message):
        regions(study(people=PEOPLE.assign(twice=2 * PEOPLE.age)), options).plan()


@pytest.mark.parametrize(
    ("names", "text"),
    [
        (["V1", "V2", "MT"], ""),
        ({"3": "MT", "1": "V1", "2": "V2"}, ""),
        ("n.csv", "colour;Name;Index\n9;MT;3\n9;V1;1\n9;V2;2\n;;\n"),
        ("n.txt", "#No. Label R G B A\n\n0 Unknown 0 0 0 0\n1  V1 9 9 9 0\n2  V2 9 9 9 0\n3  MT 9 9 9 0\n"),
        ("n.tsv", "1\tV1\n2\tV2\n3\tMT\n"),
    ],
)
def test_regions_get_their_names(names, text):
    if text:
        Path(names).write_text(text)
    assert regions(study(1), names=names).plan().loops[0].places.labels.region.tolist() == ["V1", "V2", "MT"]


def test_graded_masks_and_atlases_are_cut_at_the_threshold():
    grades = np.column_stack([np.arange(12), np.arange(12)[::-1]]) / 11
    image("roi-1.nii", grades[:, 0])
    image("roi-2.nii", grades[:, 1])
    for keys in ({"masks": "roi-{region}.nii"}, {"atlas": image("graded.nii", grades)}):
        places = regions(study(1), threshold=0.8, **keys).plan().loops[0].places
        assert places.members(0, 2).tolist() == [[9, 10, 11], [0, 1, 2]]


def test_a_subject_s_peaks_lie_apart_and_start_with_the_highest():
    result = analysis(study(1), "ridge", **BY_RUN, map={"type": "searchlight", "radius_mm": 8}).run()
    points = result.peaks[["x", "y", "z"]].to_numpy()
    assert result.peaks.value.is_monotonic_decreasing and result.peaks.value[0] == result.map.value.max()
    assert len(points) > 1 and np.sort(np.linalg.norm(points[:, None] - points, axis=2), axis=1)[:, 1].min() >= 12
