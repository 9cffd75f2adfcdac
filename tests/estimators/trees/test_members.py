import copy

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError

from tann_pyg import NeuroTreeRegressor, from_brackets, load

GRAPHS = [nx.cycle_graph(4), nx.path_graph(4)]
PHRASES = [from_brackets(f"({y} ({y} {y}) (1 b))", labels="target") for y in (0, 1)]


def test_the_ensembles_log_odds_are_the_weighted_sum_of_its_members(fitted, programs):
    def log_odds(model):
        return np.diff(np.log(model.predict_proba(programs(6, seed=2)[0])))

    weights = fitted.member_weights_
    assert list(weights) == ["network", "token_ngrams", "subtrees"]
    expected = sum(weight * log_odds(fitted.member(name)) for name, weight in weights.items())
    assert log_odds(fitted) == pytest.approx(expected, abs=1e-4)  # the prior's are 0
    assert fitted.member_weights_ == weights


def test_a_member_alone_scores_and_is_saved(fitted, programs, tmp_path):
    fitted.member("subtrees").save(tmp_path / "model")
    alone = load(tmp_path / "model")
    assert alone.member_weights_ == {"network": 0, "token_ngrams": 0, "subtrees": 1}
    assert alone.score(*programs(20, seed=1)) == 1


def test_only_a_fitted_models_own_members_can_be_asked_for(fitted, quick):
    with pytest.raises(ValueError, match=r"no member 'wl_kernel'.*'token_ngrams'"):
        fitted.member("wl_kernel")
    with pytest.raises(NotFittedError):
        quick().member("network")


def test_graphs_get_the_kernel(quick):
    model = quick(NeuroTreeRegressor, epochs=1).fit(GRAPHS, [0, 1])
    assert list(model.member_weights_) == ["network", "wl_kernel"]


@pytest.mark.parametrize("samples", [GRAPHS, PHRASES], ids=["graphs", "treebank"])
@pytest.mark.parametrize(
    "given", [{"aggr": "position"}, {"pool": "max"}, {"detectors": 5}, {"hidden_channels": 6}]
)
def test_no_recipe_overrides_an_option_that_was_given(quick, samples, given):
    model = quick(epochs=1, **given).fit(samples, [0, 1])
    assert given.items() <= model.network_.network.options.items()


def test_a_state_dict_of_any_release_loads(fitted, programs):
    trees, _ = programs(4)
    old = {
        name.removeprefix("network.").replace("ngrams.", "bag."): value
        for name, value in fitted.network_.state_dict().items()
    }
    for state in (old, fitted.network_.state_dict()):
        model = copy.deepcopy(fitted)
        for parameter in model.network_.parameters():
            torch.nn.init.zeros_(parameter)
        model.network_.load_state_dict(state)
        assert np.array_equal(model.predict_proba(trees), fitted.predict_proba(trees))
