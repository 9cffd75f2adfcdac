import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tann_pyg.estimators.base.early_stopping import EarlyStopping
from tann_pyg.utils.splits import hold_out


@given(st.lists(st.integers(0, 30), min_size=2, max_size=300), st.floats(0, 0.5))
def test_the_split_is_a_partition_that_trains_on_every_class(labels, fraction):
    labels = np.array(labels)
    train, held = hold_out(labels, fraction, np.random.default_rng(0))
    assert sorted([*train, *held]) == list(range(len(labels)))
    assert set(labels[train]) == set(labels)
    assert len(held) == 0 or len(held) >= 10


def test_a_hundred_samples_give_twenty_in_proportion():
    labels = np.repeat([0, 1, 2], [60, 30, 10])
    _, held = hold_out(labels, 0.1, np.random.default_rng(0))
    assert np.bincount(labels[held]).tolist() == [12, 6, 2]


@pytest.mark.parametrize("copies", [[5] * 60, [1] * 900 + [50] * 12], ids=["all", "oversampled"])
def test_copies_stay_on_one_side(copies):
    keys = np.random.default_rng(0).permutation(np.arange(len(copies)).repeat(copies))
    train, held = hold_out(keys % 2, 0.2, np.random.default_rng(0), keys=keys)
    assert sorted([*train, *held]) == list(range(len(keys)))
    assert len(set(keys[held])) == len(copies) // 5
    assert not set(keys[held]) & set(keys[train])


def test_the_copies_of_a_few_common_cases_stand_on_both_sides():
    keys = np.arange(400) % 4
    train, held = hold_out(keys % 2, 0.1, np.random.default_rng(0), keys=keys)
    assert set(keys[held]) == set(keys[train]) == {0, 1, 2, 3}


@pytest.mark.parametrize(("samples", "kept"), [(20, 4), (20_000, 2)])
def test_only_evidence_sends_training_back_to_an_earlier_epoch(samples, kept):
    model, stopping = torch.nn.Linear(1, 1), EarlyStopping(patience=2)
    noise = torch.tensor([-1.0, 1.0]).repeat(samples // 2)
    stops = []
    for epoch, loss in enumerate([2.0, 1.0, 1.05 + noise, 1.1 + noise], start=1):
        torch.nn.init.constant_(model.bias, epoch)
        stops.append(stopping.should_stop(epoch, loss + torch.zeros(samples), model))
    stopping.restore(model)
    assert stops == [False, False, False, True]
    assert model.bias.item() == stopping.epoch == kept


def test_training_on_noise_stops_early(quick, programs):
    trees, labels = programs(400)
    model = quick(epochs=200).fit(trees, np.random.default_rng(0).permutation(labels))
    assert len(model.history_) < 60
