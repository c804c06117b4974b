from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dt_core.errors import InputError
from dt_core.splits.design import make_design
from dt_core.splits.permutations import make_permuter
from dt_core.splits.roles import Roles
from dt_core.splits.targets import Classes, Continuous

RNG = np.random.default_rng(0)
RUN = np.arange(96) // 24


def permuter(labels, group_by=(), spec=None, classes=(0, 1), **attributes):
    table = pd.DataFrame({"y": labels, **attributes})
    design = make_design(table, Classes("y", classes) if classes else Continuous("y"), list(group_by))
    return make_permuter(design, table, Roles.of(table), {"n": 50, **(spec or {})}, (0,))


def test_samples_are_shuffled_within_runs_and_subjects():
    labels = RNG.permuted(np.tile([0, 1], (8, 6)), axis=1).ravel()
    label_sets = permuter(labels, ["run"], run=RUN, subject=np.arange(96) // 12 % 2).label_sets(0, 50)
    assert (label_sets.reshape(50, 8, 12).sum(axis=2) == 6).all()
    assert len(np.unique(label_sets, axis=0)) == 50


def test_blocks_move_whole_even_when_two_of_a_class_are_adjacent():
    labels = np.tile([0, 0, 1, 0, 1, 1], 4).repeat(4)
    moved = permuter(labels, ["run"], run=RUN)
    blocks = moved.label_sets(0, 50).reshape(50, 4, 6, 4)
    assert (blocks == blocks[..., :1]).all() and (blocks[..., 0].sum(axis=2) == 3).all()
    assert moved.n_labellings == 20**4 and "24 blocks" in moved.description
    assert "single samples" in permuter(labels, ["run"], {"unit": "sample"}, run=RUN).description


def test_groups_of_one_label_swap_whole():
    moved = permuter(RUN % 2, ["subject"], subject=RUN)
    assert moved.is_exhaustive
    assert len(np.unique(moved.label_sets(0, moved.count)[:, ::24], axis=0)) == 5
    assert (moved.label_sets(0, 5).reshape(5, 4, 24).std(axis=2) == 0).all()


def test_an_autocorrelated_target_moves_between_runs_whole():
    drifting = RNG.standard_normal((4, 24)).cumsum(axis=1) + np.array([[0], [40], [0], [40]])
    label_sets = permuter(drifting.ravel(), ["run"], classes=(), run=RUN).label_sets(0, 23)
    expected = {tuple(drifting[list(order)].ravel()) for order in list(permutations(range(4)))[1:]}
    assert set(map(tuple, label_sets)) == expected


def test_an_unbroken_target_is_shifted_round():
    drifting = np.sin(np.arange(96) / 7)
    label_sets = permuter(drifting, ["run"], {"n": 500}, classes=(), run=RUN).label_sets(0, 95)
    assert set(map(tuple, label_sets)) == {tuple(np.roll(drifting, shift)) for shift in range(1, 96)}


@given(st.lists(st.integers(0, 2), min_size=2, max_size=5).filter(lambda x: len(set(x)) > 1), st.booleans())
def test_enumeration_gives_every_other_labelling_once(labels, two_strata):
    second = [0, 1] * two_strata
    site = [0] * len(labels) + [1] * len(second)
    moved = permuter(labels + second, spec={"n": 10**6, "within": "site"}, classes=(0, 1, 2), site=site)
    expected = {one + other for one in permutations(labels) for other in permutations(second)} - {(*labels, *second)}
    assert sorted(map(tuple, moved.label_sets(0, moved.count).tolist())) == sorted(expected)


def test_a_permutation_depends_only_on_its_number():
    labels = np.arange(96) % 2
    np.testing.assert_array_equal(
        permuter(labels).label_sets(0, 9)[7], permuter(labels, spec={"n": 999}).label_sets(7, 8)[0]
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"unit": "run"}, "more than one label"),
        ({"within": "y"}, "only one labelling"),
        ({"unit": "group"}, "group_by"),
    ],
)
def test_impossible_permutations_are_refused(spec, message):
    with pytest.raises(InputError, match=message):
        permuter(np.arange(96) % 2, spec=spec, run=RUN)
