import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dt_core.splits.balance import balancing_weights
from dt_core.splits.design import Design
from dt_core.splits.schemes import Scheme, draw_splits, hold_out
from dt_core.splits.targets import Classes

class_sizes = st.lists(st.integers(10, 40), min_size=2, max_size=4)
seeds = st.integers(0, 2**32)
schemes = st.sampled_from(
    [
        Scheme("kfold", 3),
        Scheme("kfold", 4, validation_share=0.2),
        Scheme("random", 0, 0.15, 0.15),
        Scheme("random", 0, 0.3),
    ]
)


def design_of(sizes, groups=None):
    labels = np.repeat(np.arange(len(sizes)), sizes)  # sorted by class, the hard case
    names = () if groups is None else tuple(map(str, range(groups.max() + 1)))
    return Design(labels, Classes("y", tuple(range(len(sizes)))), groups, names)


@given(class_sizes, schemes | st.just(Scheme("leave_one_group_out", validation_share=0.2)), st.integers(6, 9), seeds)
def test_sides_divide_the_samples_and_no_group_straddles(sizes, scheme, n_groups, seed):
    design = design_of(sizes, np.arange(sum(sizes)) % n_groups)
    splits = draw_splits(scheme, design, np.random.default_rng(seed))
    for split in splits:
        sides = (split.train, split.validation, split.test)
        assert sorted(np.concatenate(sides)) == list(range(sum(sizes)))
        assert sum(len(set(design.groups[side])) for side in sides) == n_groups
        assert bool(len(split.validation)) == bool(scheme.validation_share)
    if scheme.kind != "random":
        assert sorted(np.concatenate([split.test for split in splits])) == list(range(sum(sizes)))


@given(class_sizes, schemes, seeds)
def test_ungrouped_splits_are_drawn_by_class(sizes, scheme, seed):
    design = design_of(sizes)
    for split in draw_splits(scheme, design, np.random.default_rng(seed)):
        train, validation, test = (
            np.bincount(design.labels[side], minlength=len(sizes))
            for side in (split.train, split.validation, split.test)
        )
        assert (train + validation + test).tolist() == sizes
        if scheme.kind == "random":
            assert len(set(test)) == 1 and abs(test[0] - scheme.test_share * min(sizes)) <= 0.5
        else:
            assert (np.abs(test - np.array(sizes) / scheme.folds) < 1).all()
            assert (np.abs(validation - scheme.validation_share * (train + validation)) <= 0.5).all()


@given(class_sizes, schemes, seeds)
def test_splits_ignore_class_codes_and_the_need_for_validation(sizes, scheme, seed):
    design = design_of(sizes)
    recoded = Design(design.labels.max() - design.labels, design.target)
    plain = Scheme(scheme.kind, scheme.folds, scheme.test_share)
    tests = [
        [split.test.tolist() for split in draw_splits(*pair, np.random.default_rng(seed))]
        for pair in ((scheme, design), (plain, recoded))
    ]
    assert tests[0] == tests[1]


@given(seeds)
def test_groups_of_one_class_are_dealt_out_by_class(seed):
    design = design_of([20, 40], np.arange(60) // 5)
    for split in draw_splits(Scheme("kfold", 4), design, np.random.default_rng(seed)):
        assert np.bincount(design.labels[split.test]).tolist() == [5, 10]


@given(seeds)
def test_one_training_group_gives_a_contiguous_stretch(seed):
    rows, one_group, rng = np.arange(100), np.zeros(100, int), np.random.default_rng(seed)
    _, validation = hold_out(Design(rows % 2, Classes("y", (0, 1)), one_group, ("1",)), rows, 0.2, rng)
    assert validation.tolist() == list(range(validation[0], validation[0] + 20))
    _, validation = hold_out(design_of([50, 50], one_group), rows, 0.2, rng)
    assert 5 <= np.sum(validation < 50) <= 15 and np.sum(np.diff(validation) > 1) <= 1


@given(class_sizes, seeds)
def test_balancing_makes_classes_count_equally(sizes, seed):
    labels = design_of(sizes).labels
    label_sets = np.random.default_rng(seed).permuted(np.tile(labels, (3, 1)), axis=1)
    for method, total in (("undersample", min(sizes)), ("weights", sum(sizes) / len(sizes))):
        together = balancing_weights(label_sets, method, np.random.default_rng(seed))
        for number, own in enumerate(label_sets):
            alone = balancing_weights(own, method, np.random.default_rng(seed))
            np.testing.assert_allclose(np.bincount(own, alone), total)
            np.testing.assert_array_equal(alone, None if together is None else together[number])
