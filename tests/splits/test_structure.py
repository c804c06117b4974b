"""Groups, order and stimuli are found in the data, whatever they are called."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter
from structure import null_outcome, sound_outcome
from support import analysis, score, write_job

from dt_core.errors import InputError
from dt_core.splits.evidence import Likeness, clustering, indicators, whitened
from dt_core.splits.roles import Order


def rng():
    return np.random.default_rng(7)


def with_offsets(units, width=60):
    draw = rng()
    return draw.standard_normal((len(units), width)) + 1.5 * draw.standard_normal((units.max() + 1, width))[units]


def drifting(count, width=40):
    return lfilter([1], [1, -0.93], rng().standard_normal((count + 100, width)), axis=0)[100:]


def splits_of(job):
    return job.plan().loops[0].splits[0]


def is_divided(units, splits):
    return any(set(units[split.train]) & {*units[split.test], *units[split.validation]} for split in splits)


def test_the_label_test_is_the_f_test():
    units, values = np.arange(90) % 9, rng().standard_normal(90)
    values += 0.4 * (units % 2)
    expected = stats.norm.isf(stats.f_oneway(*(values[units == unit] for unit in range(9))).pvalue)
    assert clustering(whitened(values[:, None]), units) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("width", [5, 500])
def test_likeness_is_standard_normal_in_uneven_noise_with_a_class_effect(width):
    draw, units = rng(), np.arange(20).repeat(np.arange(20) % 5 + 2)
    labels, near, scores = units % 2, (units[:, None] == units).astype(float), []
    for _ in range(200):
        noise = draw.standard_normal((len(units), width)) * (1 + units % 5)[:, None] * draw.uniform(1, 9, width)
        scores.append(Likeness(noise + 50 * indicators(labels)[:, :1], np.arange(len(units)), [labels]).of(near))
    assert abs(np.mean(scores)) < 0.25 and 0.8 < np.std(scores) < 1.2


@given(st.integers(0, 6), st.lists(st.integers(0, 29), min_size=1, max_size=5))
def test_a_gap_is_every_position_within_reach(gap, rows):
    positions = rng().permutation(30)
    expected = (np.abs(positions[:, None] - positions[rows]) <= gap).any(axis=1)
    np.testing.assert_array_equal(Order(positions, positions, gap).near(np.array(rows)), expected)


@pytest.mark.parametrize("scheme", ["kfold", "single"])
def test_a_unit_under_any_name_stays_whole_in_splits_validation_and_permutations(scheme):
    units = rng().permutation(150) % 30
    data = (with_offsets(units), {"category": units % 2, "Käfig": units})
    job = analysis(data, {"architecture": "MLP"}, xval_type=scheme, permutations=5)
    loop = job.plan().loops[0]
    assert not is_divided(units, loop.splits[0]) and len(loop.splits[0][0].validation)
    assert (pd.DataFrame(loop.permuter.label_sets(0, 5).T).groupby(units).nunique() == 1).all(axis=None)


def test_the_report_and_check_say_what_was_found(command):
    units = rng().permutation(150) % 30
    job = write_job(
        data=(with_offsets(units), {"category": units % 2, "cage": units}),
        analysis={"xval_type": "kfold", "group_by": "auto"},
    )
    assert "keep each cage whole" in command("check", job)[1]
    report = analysis((with_offsets(units), {"category": units % 2, "cage": units})).run().report
    assert "tested on a cage that" in report.design() and "with no cage divided" in report.methods()[0]


def test_a_written_null_is_obeyed_and_the_result_carries_the_evidence():
    units = rng().permutation(150) % 30
    result = analysis((with_offsets(units), {"category": units % 2, "cage": units}), group_by=None).run()
    assert score(result) > 0.9 and re.search(r'same cage are alike.*z = .*"cage"', result.warnings[0])


def test_groups_that_divide_a_larger_unit_are_refused_with_a_line_that_settles_it():
    scans = np.arange(240) // 4
    data = (
        with_offsets(scans // 3),
        {"category": rng().permutation(20)[scans // 3] % 2, "scan": scans, "day": scans // 3},
    )
    with pytest.raises(InputError, match='use "group_by": "day"'):
        analysis(data, group_by="scan").plan()
    assert not is_divided(scans // 3, splits_of(analysis(data)))
    assert "these values only" in analysis(data, group_by="scan", test_on_same="day").run().warnings[0]


def test_recurring_stimuli_are_named_and_one_key_tests_on_new_ones():
    pictures, runs = np.concatenate([rng().permutation(24) for _ in range(5)]), np.arange(120) // 24
    data = (with_offsets(pictures), {"category": pictures % 2, "Bild": pictures, "run": runs})
    settings = {"xval_type": "leave_one_group_out", "group_by": "run"}
    same = analysis(data, permutations=19, **settings).run()
    assert score(same) > 0.9 and score(same, column="p") > 0.05 and '"test_on_new": "Bild"' in same.warnings[0]
    splits = splits_of(analysis(data, test_on_new="Bild", **settings))
    assert not is_divided(pictures, splits) and not is_divided(runs, splits)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(120))


@pytest.mark.parametrize("shuffled", [False, True])
def test_blocks_in_drift_get_contiguous_folds_with_a_gap(shuffled):
    order = rng().permutation(300) if shuffled else np.arange(300)
    labels = (rng().permutation(30) % 2).repeat(10)
    job = analysis((drifting(300)[order], {"category": labels[order], "t0": 1.5 * order}))
    for split in splits_of(job):
        tested = order[split.test]
        assert np.ptp(tested) + 1 == len(tested) and np.abs(order[split.train][:, None] - tested).min() > 5
    assert score(job.run()) < 0.68


def test_a_drifting_target_is_not_predicted_from_drift():
    values = drifting(400)
    job = analysis((values[:, 1:], {"y": values[:, 0]}), {"regressor": {"regressor_type": "ridge"}}, regress_over="y")
    assert -1.5 < score(job.run(), "r2") < 0.1


def test_one_class_after_the_other_in_one_recording_is_refused():
    data = (rng().standard_normal((200, 30)).cumsum(axis=0), {"category": np.arange(200) // 100})
    with pytest.raises(InputError, match=r'one stretch.*"test_on_same": "time"'):
        analysis(data).plan()
    assert score(analysis(data, test_on_same="time").run()) > 0.9


def test_trials_that_were_sorted_by_class_afterwards_are_split_as_usual():
    labels = rng().permutation(300) % 2
    order = np.argsort(labels, kind="stable")
    assert not analysis((drifting(300)[order], {"category": labels[order]})).plan().loops[0].roles.findings


def test_pairs_with_offsets_do_not_score_below_chance():
    pairs = np.arange(200) // 2
    assert (
        abs(
            score(analysis((with_offsets(pairs, 300), {"category": np.arange(200) % 2, "twin": pairs}), "SVM").run())
            - 0.5
        )
        < 0.1
    )


def test_a_random_holdout_that_would_divide_a_found_unit_is_refused():
    units = np.arange(240) % 30
    with pytest.raises(InputError, match=json.dumps({"percent": 20, "by": "cage"})):
        analysis((with_offsets(units), {"category": units % 2, "cage": units}), holdout={"percent": 20}).plan()


def test_a_slice_of_the_generated_designs():
    null = pd.DataFrame(map(null_outcome, range(36)))
    assert null["significant"].sum() <= 4 and abs(null["above chance"].mean()) < 0.03
    sound = pd.DataFrame(map(sound_outcome, range(24)))
    assert not sound[["refused", "lost accuracy"]].any(axis=None)


def test_cross_decoding_within_one_drifting_recording_keeps_neighbours_apart():
    attributes = {"category": np.arange(400) // 20 % 2, "task": np.tile(["see", "imagine"], 200)}
    sides = {"train_on": {"task": "see"}, "test_on": {"task": "imagine"}}
    for split in splits_of(analysis((drifting(400), attributes), xval_type="cross_decode", **sides)):
        assert np.abs(split.train[:, None] - split.test).min() > 5


def test_a_target_that_lies_between_groups_is_permuted_between_them():
    rats = np.arange(120) // 10
    weight = rng().standard_normal(12)[rats] + 0.05 * rng().standard_normal(120)
    data, model = (with_offsets(rats), {"weight": weight, "rat": rats}), {"regressor": {"regressor_type": "ridge"}}
    loop = analysis(data, model, regress_over="weight", group_by="rat", permutations=20).plan().loops[0]
    assert np.mean([np.corrcoef(weight, other.ravel())[0, 1] for other in loop.permuter.label_sets(0, 20)]) < 0.3


def test_grouping_by_run_across_unnamed_animals_is_refused():
    animals = np.arange(320) // 20
    data = (with_offsets(animals), {"category": rng().permutation(16)[animals] % 2, "run": np.arange(320) // 5 % 4})
    with pytest.raises(InputError, match="Neighbouring rows of different values of run are alike"):
        analysis(data, group_by="run").plan()


def test_one_order_in_every_run_with_a_shared_drift_is_warned_of():
    place = np.arange(240) % 40
    samples = rng().standard_normal((240, 40)) + 0.5 * drifting(40)[place]
    job = analysis((samples, {"category": place // 20, "run": np.arange(240) // 40}), group_by="run")
    assert any("much the same order in each run" in warning for warning in job.run().warnings)


def test_many_groups_are_each_left_out_without_holding_every_split():
    ids = np.arange(6000) // 2
    data = (rng().standard_normal((6000, 3)), {"category": np.arange(6000) % 2, "id": ids})
    splits = splits_of(analysis(data, xval_type="leave_one_group_out", group_by="id"))
    assert len(splits) == 3000 and not isinstance(splits, list)
    assert splits[7].test.tolist() == [14, 15] and splits[7].train.tolist() == np.flatnonzero(ids != 7).tolist()
