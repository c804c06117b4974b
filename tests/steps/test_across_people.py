"""Steps that are fitted on whole runs or sites: the localiser, alignment and ComBat."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import procrustes
from support import BY_RUN, analysis, first_fit, score

from dt_core.errors import InputError


def rng():
    return np.random.default_rng(0)


def test_a_localiser_takes_the_highest_t_of_the_training_runs_from_classes_that_are_not_decoded():
    kinds, runs = np.resize(["face", "house", "cat", "shoe"], 96), np.arange(96) // 24
    samples = rng().standard_normal((96, 50))
    step = {"step": "localize", "above": {"category": "face"}, "below": {"category": "house"}, "k": 7}
    job = analysis(
        (samples, {"category": kinds, "run": runs}), **BY_RUN, steps=[step], contrasts={"x": ["cat", "shoe"]}
    )
    t = stats.ttest_ind(*(samples[(kinds == kind) & (runs > 0)] for kind in ("face", "house"))).statistic
    assert first_fit(job.plan()).prepared.transforms[-1].kept.tolist() == sorted(np.argsort(-t)[:7])


def test_a_localiser_works_within_each_region():
    kinds, samples = np.resize(["face", "house"], 80), rng().standard_normal((80, 60))
    samples[:, 41] += 4 * (kinds == "face")
    np.save("atlas.npy", np.arange(60) // 30 + 1)
    settings = {
        "steps": [{"step": "localize", "above": {"category": "face"}, "k": 1}],
        "map": {"type": "regions", "atlas": "atlas.npy"},
    }
    found = analysis((samples, {"category": kinds, "run": np.arange(80) // 20}), **BY_RUN, **settings).run().map.value
    assert found[0] < 0.65 and found[1] > 0.9


def rotated_people(subjects=4, effect=1.0):
    """Each has the same geometry of 8 items, in voxels of their own."""
    draw, (subject, run, item) = rng(), np.indices((subjects, 4, 8)).reshape(3, -1)
    mixing = np.array([stats.ortho_group.rvs(30, random_state=draw) for _ in range(subjects)])
    samples = effect * (draw.standard_normal((8, 30)) @ mixing)[subject, item] + 0.5 * draw.standard_normal(
        (len(item), 30)
    )
    return samples, {"subject": subject, "run": run, "item": item, "category": item % 4}


@pytest.mark.parametrize(("steps", "effect", "low", "high"), [(1, 1, 0.9, 1), (0, 1, 0, 0.5), (1, 0, 0.05, 0.45)])
def test_alignment_carries_a_model_to_another_person(steps, effect, low, high):
    sides = {"xval_type": "cross_decode", "train_on": {"subject": [0, 1, 2]}, "test_on": {"subject": 3}}
    job = analysis(
        rotated_people(effect=effect), group_by="run", steps=[{"step": "align", "on": "item"}] * steps, **sides
    )
    assert low <= score(job.run()) <= high


def test_two_people_are_aligned_as_closely_as_by_scipy():
    samples, attributes = rotated_people(2)
    aligned = first_fit(
        analysis((samples, attributes), **BY_RUN, steps=[{"step": "align", "on": "item"}]).plan()
    ).prepared.transforms[0]
    means = samples.reshape(2, 4, 8, 30)[:, 1:].mean(axis=1)
    one, other = (aligned(means[n], np.eye(2)[[n] * 8]) for n in range(2))
    assert 1 - (one * other).sum() ** 2 == pytest.approx(procrustes(*means)[2])


def test_a_person_with_no_training_runs_cannot_be_aligned():
    with pytest.raises(InputError, match="use cross_decode with group_by run"):
        analysis(
            rotated_people(),
            xval_type="leave_one_group_out",
            group_by="subject",
            steps=[{"step": "align", "on": "item"}],
        ).plan()


def sites(count=240):
    draw, site = rng(), np.arange(count) % 3
    samples = (
        draw.standard_normal((count, 80)) * draw.uniform(0.5, 2, (3, 80))[site] + draw.standard_normal((3, 80))[site]
    )
    return samples, {"site": site + 1, "category": draw.random(count) < np.array([0.15, 0.5, 0.85])[site]}


@pytest.mark.parametrize("group_by", [None, "site"])
def test_combat_evens_out_sites_whether_or_not_they_were_trained_on(group_by):
    samples, attributes = sites()
    job = analysis((samples, attributes), "ridge", group_by=group_by, steps=[{"step": "harmonize", "by": "site"}])
    evened = first_fit(job.plan()).prepared.transforms[0](samples, np.eye(3)[attributes["site"] - 1])
    for test, limit in ((stats.f_oneway, 1e-4), (stats.levene, 1e-4)):
        assert np.median(test(*(samples[n::3] for n in range(3))).pvalue) < 10 * limit
        assert np.median(test(*(evened[n::3] for n in range(3))).pvalue) > 0.5
    assert abs(score(job.run()) - 0.5) < 0.08


def test_alignment_works_within_each_region():
    np.save("atlas.npy", np.arange(30) // 15 + 1)
    sides = {"xval_type": "cross_decode", "train_on": {"subject": [0, 1, 2]}, "test_on": {"subject": 3}}
    settings = {"steps": [{"step": "align", "on": "item"}], "map": {"type": "regions", "atlas": "atlas.npy"}}
    assert analysis(rotated_people(), group_by="run", **sides, **settings).run().map.value.min() > 0.8
