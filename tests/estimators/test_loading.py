import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError
from torch_geometric.nn import GCNConv

from tann_pyg import NeuroNode, NeuroTreeRegressor, TANNClassifier, load
from tann_pyg.nn import Cell


def test_a_classifier_comes_back_whole(fitted, programs, tmp_path):
    fitted.save(tmp_path / "model")
    again, (trees, _) = load(tmp_path / "model"), programs(10, seed=5)
    assert again.get_params() == fitted.get_params()
    assert (again.converter_, again.history_) == (fitted.converter_, fitted.history_)
    for method in ("predict", "predict_proba", "transform"):
        assert np.array_equal(getattr(again, method)(trees), getattr(fitted, method)(trees))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cell": "laan", "aggr": ["std", "max"], "direction": "both", "pool": "sum"},
        {"hidden_channels": np.int64(8), "random_state": np.random.RandomState(0)},
    ],
)
def test_a_regressor_of_any_built_in_shape_comes_back(quick, tmp_path, options):
    trees = [
        NeuroNode(
            {"a.b": number, "type": np.full((2, 2), number / 3)},
            children=[NeuroNode("word")],
            edge_attr=[[number, 1]],
        ).to_tree()
        for number in range(6)
    ]
    model = quick(NeuroTreeRegressor, epochs=2, **options).fit(trees, np.arange(12).reshape(6, 2))
    model.set_params(hidden_channels=99).save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict(trees), model.predict(trees))


@pytest.mark.parametrize(
    "options",
    [{"cell": Cell(GCNConv(16, 16))}, {"encoders": {"x": torch.nn.Embedding(2, 16)}}],
    ids=["cell", "encoders"],
)
def test_a_users_own_module_is_refused_with_a_way_out(quick, tmp_path, options):
    model = quick(epochs=1, **options).fit([NeuroNode(0).to_tree(), NeuroNode(1).to_tree()], [0, 1])
    with pytest.raises(TypeError, match=f"{next(iter(options))}.*state_dict"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_an_unfitted_model_is_not_saved(quick, tmp_path):
    with pytest.raises(NotFittedError):
        quick().save(tmp_path / "model")


def test_an_interrupted_save_leaves_the_earlier_file(fitted, tmp_path, monkeypatch):
    def interrupt(content, file):
        file.write(b"half")
        raise KeyboardInterrupt

    (tmp_path / "model").write_bytes(b"earlier")
    monkeypatch.setattr(torch, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fitted.save(tmp_path / "model")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


def test_damaged_and_foreign_files_are_named(fitted, tmp_path):
    path = tmp_path / "model"
    fitted.save(path)
    whole, content = path.read_bytes(), torch.load(path)
    middle = whole.index(fitted.network_.ngrams.table.detach().numpy().tobytes())
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    del content["network"]["state"]["blend"]
    for spoil in (
        lambda: path.write_bytes(whole[:-100]),
        lambda: path.write_bytes(flipped),
        lambda: torch.save(content, path),
        lambda: torch.save(fitted, path),
    ):
        spoil()
        with pytest.raises(ValueError, match="model is damaged"):
            load(path)


@pytest.mark.parametrize("dtype", [str, object, np.dtypes.StringDType()], ids=str)
def test_labels_of_every_kind_of_string_come_back(quick, programs, tmp_path, dtype):
    trees, labels = programs(4)
    quick(epochs=1).fit(trees, np.array(labels, dtype=dtype)).save(tmp_path / "model")
    assert load(tmp_path / "model").classes_.tolist() == ["for", "if"]


def test_a_subclass_with_a_parameter_of_its_own_comes_back_as_its_base(programs, tmp_path):
    class Noted(NeuroTreeRegressor):
        def get_params(self, deep=True):
            return super().get_params(deep) | {"note": "mine"}

    trees = programs(4)[0]
    model = Noted(4, epochs=1, verbose=False).fit(trees, np.arange(len(trees)))
    model.save(tmp_path / "model")
    again = load(tmp_path / "model")
    assert (type(again), again.hidden_channels) == (NeuroTreeRegressor, 4)
    assert np.array_equal(again.predict(trees), model.predict(trees))


def test_a_subclass_may_hide_parameters(tmp_path):
    class Small(TANNClassifier):
        def __init__(self, width):
            super().__init__(hidden_channels=width, epochs=1)
            self.width = width

    x = np.eye(4)
    model = Small(3).fit(x, [0, 1, 0, 1])
    model.save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict_proba(x), model.predict_proba(x))
