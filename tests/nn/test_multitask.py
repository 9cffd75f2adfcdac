import networkx as nx
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from tann_pyg import NeuroNode, NeuroTree, NeuroTreeDataset, from_networkx
from tann_pyg.nn import AAN, Autoencoder, Classify, MultiTask, Next, Parent, Regress
from tests.helpers import edges


def forest():
    """Nodes 0 and 1 are equal but for their targets. The roots are 2, 4 and 5."""
    leaves = [NeuroNode("a", task="tag", target=tag) for tag in ("noun", "verb")]
    roots = [
        NeuroNode("b", children=leaves, task="colour", target="red"),
        NeuroNode("c", children=[NeuroNode("a")], target={"colour": "blue", "size": 4.0}),
        NeuroNode("a", task="size", target=2.0),
    ]
    return NeuroTreeDataset([root.to_tree() for root in roots])


def test_the_loss_is_each_tasks_mean_over_the_targets_that_are_there():
    trees = forest()
    model = MultiTask.from_trees(trees, 4, subtasks={"parent": Parent("x")})
    model.tasks["tag"].weight = 0.5
    out = model(batch := trees.batch())
    assert {name: len(rows) for name, rows in out.items()} == {
        "colour": 3,
        "size": 3,
        "tag": 6,
        "parent": 6,
    }
    expected = (
        F.cross_entropy(out["colour"][:2], torch.tensor([1, 0]))
        + F.mse_loss(out["size"][1:, 0], torch.tensor([1.0, -1.0]))
        + 0.5 * F.cross_entropy(out["tag"][:2], torch.tensor([0, 1]))
        + F.cross_entropy(out["parent"][[0, 1, 3]], torch.tensor([0, 0, 1]))
    )
    assert_close([model.loss(batch), model.loss(batch, out)], [expected, expected])


def labelled_nodes():
    def node(children):
        tags = st.sampled_from([None, 0, 1])
        return st.builds(
            NeuroNode, st.sampled_from("ab"), children=children, task=st.just("tag"), target=tags
        )

    return st.recursive(
        node(st.just([])), lambda below: node(st.lists(below, max_size=3)), max_leaves=6
    )


@settings(max_examples=25)
@given(st.lists(labelled_nodes(), min_size=1, max_size=3))
def test_merging_changes_neither_the_loss_nor_its_gradient(roots):
    trees = NeuroTreeDataset(
        [NeuroNode(children=[r], task="top", target=1).to_tree() for r in roots]
    )
    tasks = {
        "top": Classify(2),
        "tag": Classify(2, "nodes"),
        "parent": Classify(["a", "b"], "nodes", source=Parent("x")),
        "next": Classify(["a", "b"], "nodes", source=Next("x")),
    }
    model = MultiTask(AAN.from_trees(trees, 4, pool="sum", aggr="position").double(), tasks)
    results = []
    for model.aan.merge in (True, False):
        loss = model.loss(trees.batch())
        results.append([loss, *torch.autograd.grad(loss, model.parameters())])
    assert_close(*results)


def test_a_batch_with_no_targets_has_a_loss_of_zero():
    model = MultiTask.from_trees(forest(), 4)
    loss = model.loss(NeuroNode("a", task="colour").to_tree())
    loss.backward()
    assert loss == 0
    assert all(each.grad.abs().sum() == 0 for each in model.tasks.parameters())


def test_targets_are_no_input():
    model = MultiTask.from_trees(forest(), 4)
    labelled = NeuroNode("a", target={"colour": "red", "tag": "noun"}).to_tree()
    assert_close(model(labelled), model(NeuroNode("a").to_tree()))


def fitted(joint):
    answers = [
        ("a", "colour", "red"),
        ("b", "colour", "blue"),
        ("c", "count", 7),
        ("d", "count", 9),
    ]
    trees = NeuroTreeDataset([NeuroNode(x, task=t, target=y).to_tree() for x, t, y in answers])
    model = MultiTask.from_trees(trees, 16, joint=joint)
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(30):
        optimizer.zero_grad()
        model.loss(trees.batch()).backward()
        optimizer.step()
    return model


def test_each_tree_is_answered_by_the_head_that_it_names():
    asked = [NeuroNode("b", task="colour"), NeuroNode("d", task="count"), NeuroNode("a")]
    model = fitted(joint=False)
    blue, nine, both = model.predict(NeuroTreeDataset(map(NeuroNode.to_tree, asked)).batch())
    assert (blue, nine, set(both)) == ({"colour": "blue"}, {"count": 9}, {"colour", "count"})
    assert model.predict(asked[0].to_tree()) == [blue]


def test_a_joint_head_finds_the_task_too():
    batch = NeuroTreeDataset([NeuroNode(x).to_tree() for x in "dab"]).batch()
    assert fitted(joint=True).predict(batch) == [
        {"count": 9},
        {"colour": "red"},
        {"colour": "blue"},
    ]


def test_a_users_head_may_read_every_state():
    class FirstLeaf(nn.Module):
        def forward(self, embedding, states, batch):
            return states[batch["node"].ptr[:-1], :2] + embedding[:, :2]

    batch = forest().batch()
    aan = AAN.from_trees(forest(), 4)
    found = MultiTask(aan, {"own": Regress([2], head=FirstLeaf())})(batch)["own"]
    h = aan.states(batch)[:, :2]
    assert_close(found, h[[0, 3, 5]] + h[[2, 4, 5]])


def test_the_next_input_of_a_chain_and_the_next_sibling():
    chain = NeuroTree.from_edge_index(edges((0, 1), (1, 2)), {"x": [1.5, 2.5, 3.5]})
    assert [each.tolist() for each in Parent("x")(chain)] == [[2.5, 3.5], [0, 1]]
    fork = NeuroTree.from_edge_index(edges((2, 0), (1, 0), (3, 0)), {"x": [5, 6, 7, 8]})
    assert [each.tolist() for each in Next("x")(fork)] == [[6, 8], [2, 1]]


def test_from_edge_index_takes_targets_with_gaps():
    tree = NeuroTree.from_edge_index(edges((0, 1)), num_nodes=3, targets={"t": ["u", None, "v"]})
    values, nodes = tree.targets("t")
    assert ([tree.strings[value] for value in values], nodes.tolist()) == (["u", "v"], [0, 2])


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (NeuroNode("a", task="mood", target=1), "task 'mood' has no head"),
        (NeuroNode("a", task="colour", target="pink"), "Task 'colour': The target 'pink' is none"),
        (NeuroNode("a", task="size", target=[1.0, 2.0]), r"Task 'size': .*shape \[\]"),
        (NeuroNode("a", task="size", target="big"), "Task 'size': .*a number, not 'big'"),
        (NeuroNode(children=[NeuroNode(task="size", target=1.0)]), "'size' runs at the root"),
        (NeuroNode("a", target=1), "needs one task"),
    ],
)
def test_bad_targets_name_their_task(node, cause):
    with pytest.raises(ValueError, match=cause):
        MultiTask.from_trees(forest(), 4).loss(node.to_tree())


def test_bad_tasks_are_named():
    trees = forest()
    with pytest.raises(ValueError, match="task 'mood' has no head"):
        MultiTask.from_trees(trees, 4).predict(NeuroNode("a", task="mood").to_tree())
    with pytest.raises(ValueError, match=r"'up' predicts payloads that a downward sweep"):
        MultiTask.from_trees(trees, 4, subtasks={"up": Parent("x")}, direction="both")
    with pytest.raises(ValueError, match=r"Parent\('type'\) finds no targets"):
        MultiTask.from_trees(trees, 4, subtasks={"up": Parent("type")})
    with pytest.raises(ValueError, match=r"head of task 'tag' must return shape \[6, 2\]"):
        tasks = {"tag": Classify(2, "nodes", head=nn.Linear(4, 3))}
        MultiTask(AAN.from_trees(trees, 4), tasks)(trees.batch())


def test_text_among_floats_is_refused():
    with pytest.raises(ValueError, match="task 't' has text as a target in tree 1"):
        NeuroTreeDataset([NeuroNode(task="t", target=y).to_tree() for y in (1.5, "n/a")])


def test_predict_leaves_a_training_model_as_it_was():
    encoder = nn.Sequential(nn.Linear(1, 4), nn.BatchNorm1d(4), nn.Dropout())
    model = MultiTask(AAN({"x": encoder}, 4), {"a": Regress(), "b": Regress()})
    tree = NeuroTree.from_edge_index(
        edges((0, 1)), {"x": torch.rand(2, 1)}, targets={"b": [None, 1.0]}
    )
    [first], [second] = model.predict(tree), model.predict(tree)
    assert first == second
    assert list(first) == ["b"]
    assert encoder.training
    assert encoder[1].num_batches_tracked == 0


@pytest.mark.parametrize(
    ("targets", "kind"), [([True, False], bool), ([True, 2], int), ([1, 0], int)]
)
def test_boolean_targets_come_back_as_booleans(targets, kind, tmp_path):
    nodes = [NeuroNode("a", children=[NeuroNode()], task="ok", target=each) for each in targets]
    trees = [node.to_tree() for node in (*nodes, NeuroNode("b"))]
    stored = NeuroTreeDataset.build(tmp_path / "trees.pt", trees)
    model, batch = MultiTask.from_trees(stored, 4), stored.batch()
    assert batch.targets("ok")[0].tolist() == targets
    assert model.loss(batch) > 0
    assert {type(answer["ok"]) for answer in model.predict(batch)} == {kind}


def wiring(**options):
    graph = nx.DiGraph([(0, 2), (0, 3), (1, 2), (1, 3)])
    nx.set_node_attributes(graph, {n: {"gate": str(n), "time": 100.0 * (n + 1)} for n in graph})
    return from_networkx(graph, target="time", **options)


def test_node_tasks_are_answered_in_their_units():
    torch.manual_seed(0)
    model = MultiTask.from_trees([tree := wiring()], 16)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(60):
        optimizer.zero_grad()
        model.loss(tree).backward()
        optimizer.step()
    assert model.predict(tree) == [{"time": pytest.approx([100, 300, 400, 200], abs=15)}]
    assert len(model(tree)["time"]) == 5


def test_only_added_roots_and_copies_have_no_answer():
    leaves = [NeuroNode(1.0, task="t", target=1.0), NeuroNode(2.0)]
    trees = NeuroTreeDataset(
        [
            NeuroTree.from_edge_index(edges((0, 1), (2, 3)), {"x": torch.rand(4)}),
            NeuroNode(children=leaves).to_tree(),
            NeuroNode(children=leaves, ordered=False, task="t").to_tree(),
            from_networkx(nx.cycle_graph(5)),
            NeuroNode(1.0, task="main", target="a").to_tree(),
        ]
    )
    answers = MultiTask.from_trees(trees, 4).predict(trees.batch())
    assert [len(each["t"]) for each in answers] == [4, 3, 3, 5, 1]
    assert {each["main"] for each in answers} == {"a"}


def test_trees_of_another_direction_are_refused():
    tree = wiring()
    by_hand = MultiTask(AAN.from_trees([tree], 4), {"time": Regress(at="nodes")})
    by_hand.loss(tree)
    for model in (MultiTask.from_trees([tree], 4), by_hand):
        assert model.predict(wiring(direction="parent_to_child")) == model.predict(tree)
        with pytest.raises(ValueError, match="but these with direction='child_to_parent'"):
            model.predict(wiring(direction="child_to_parent"))


@pytest.mark.parametrize(("seen", "new"), [(5, 9), ("EU", "US")])
def test_a_token_that_was_constant_in_training_has_no_effect(seen, new):
    old, other = (NeuroNode(token, task="t", target=1.0).to_tree() for token in (seen, new))
    model = MultiTask.from_trees([old], 4)
    assert model.predict(other) == model.predict(old)
    model.load_state_dict({k: v for k, v in model.state_dict().items() if "is_constant" not in k})
    assert model.predict(other) != model.predict(old)  # as the weights of earlier releases did


def test_an_autoencoder_refuses_trees_of_another_direction():
    with pytest.raises(ValueError, match="but these with direction='child_to_parent'"):
        Autoencoder.from_trees([wiring()], 4).loss(wiring(direction="child_to_parent"))
