import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mottle.learning.splits import NEVER_HELD_OUT, SplitGroups, factorize


def split_groups(labels, groups, copies=None):
    return SplitGroups.of(factorize(labels), factorize(groups), factorize(copies or [None] * len(labels)))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9), st.integers(0, 60)), min_size=2, max_size=60))
def test_no_group_or_copy_lies_on_both_sides(rows):
    labels, groups, copies = map(list, zip(*rows, strict=True))
    split = split_groups(labels, groups, copies)
    for fold in (split.folds(), split.single_split(0.3)):
        for i in range(len(rows)):
            for j in range(i):
                grouped = groups[i] == groups[j] and not split.ungrouped[split.labels[[i, j]]].any()
                if grouped or copies[i] == copies[j]:
                    assert fold[i] == fold[j]


def test_four_samples_shared_by_the_classes_make_four_folds():
    groups = list("abcd") * 6
    fold = split_groups(np.repeat([0, 1, 2], 8).tolist(), groups).folds()
    assert len({(group, each) for group, each in zip(groups, fold, strict=True)}) == len(set(fold)) == 4


def test_folds_are_stratified():
    labels = np.repeat([0, 1, 2], [100, 20, 5])
    fold = split_groups(labels.tolist(), [None] * 125).folds()
    assert [np.bincount(labels[fold == each]).tolist() for each in range(5)] == [[20, 4, 1]] * 5


def test_a_single_split_holds_out_its_share():
    labels = np.repeat([0, 1], [100, 40])
    assert np.bincount(
        labels[split_groups(labels.tolist(), [None] * 140).single_split(0.3) == 0]
    ).tolist() == [
        30,
        12,
    ]


def test_a_class_with_one_group_is_split_by_picture_and_one_with_one_picture_stays_in_training():
    split = split_groups([0, 0, 0, 0, 1, 1, 1, 1, 2], list("aabbccccd"))
    fold = split.folds()
    assert split.ungrouped.tolist() == [False, True, True]
    assert fold[0] == fold[1] != fold[2] == fold[3]
    assert sorted(fold[4:8]) == [0, 0, 1, 1]
    assert fold[8] == NEVER_HELD_OUT
