import json
import pickle

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tann_pyg import NeuroTreeClassifier
from tann_pyg.convert.json import decode_numbers, from_json
from tests.convert.outlines import check_place, nodes_of, outline

documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


def everything(tree):
    return nodes_of(tree), tree["link"].position.tolist(), tree.strings.texts(), tree.schema


def test_a_small_document():
    tree = from_json('{"b": [true, "x", null], "a": 2}')
    items = (("true", None, None), ("string", None, "x"), ("null", None, None))
    expected = ("object", None, None, ("number", "a", None), ("array", "b", None, *items))
    assert outline(tree, "type", "field", "constant") == expected
    assert tree["link"].position.tolist() == [0, 0, 0, 1, 2]
    assert tree.domain_names == from_json({}).domain_names


@given(documents)
@example([1e308, 5e-324, 10**400, -(10**400), 0, float("inf")])
def test_a_document_can_be_read_back_from_its_tree(document):
    tree = from_json(json.dumps([document]))
    assert tree.validate()
    assert everything(tree) == everything(from_json([document]))
    nodes = nodes_of(tree)

    def check(node, value):
        children = [nodes[child] for child in node["children"]]
        if node["type"] == "object":
            assert sorted(child["field"] for child in children) == sorted(value)
            for child in children:
                check(child, value[child["field"]])
        elif node["type"] == "array":
            for child, item in zip(children, value, strict=True):
                check(child, item)
        elif node["type"] == "number":
            sign, octaves = node["number"][:2]
            assert sign == (value > 0) - (value < 0)
            if abs(value) < 1e300:
                assert sign * 2**octaves == pytest.approx(value, rel=1e-4)
        else:
            assert value == (node["constant"] if "constant" in node else json.loads(node["type"]))

    check(nodes[0], [document])


@given(documents, st.randoms())
def test_the_order_of_keys_changes_nothing(document, random):
    def shuffled(pairs):
        return dict(random.sample(pairs, len(pairs)))

    other = json.loads(json.dumps([document]), object_pairs_hook=shuffled)
    assert everything(from_json(other)) == everything(from_json([document]))


def test_a_string_is_always_json_text():
    assert outline(from_json('"12"'), "type", "constant") == ("string", "12")
    assert outline(from_json("12"), "type") == ("number",)
    assert everything(from_json('{"é":\r\n1}'.encode("utf-8-sig"))) == everything(
        from_json({"é": 1})
    )
    with pytest.raises(ValueError, match="read as JSON text"):
        from_json("data.json")


def test_pythons_and_numpys_values_are_read_as_json_would_write_them():
    value = {1: (np.int64(2), np.bool_(True)), None: np.array([0.5]), "nan": float("nan")}
    expected = '{"1": [2, true], "null": [0.5], "nan": null}'
    assert everything(from_json(value)) == everything(from_json(expected))
    assert from_json("9" * 5000).validate()


def test_what_json_cannot_hold_is_refused():
    with pytest.raises(TypeError, match=r"no set.*'tags'"):
        from_json({"tags": [{1}]})
    with pytest.raises(ValueError, match="two keys"):
        from_json({1: 0, "1": 0})
    shared = [1]
    assert from_json([shared, [shared]])["node"].num_nodes == 6
    shared.append({"again": shared})
    with pytest.raises(ValueError, match="'again' contains itself"):
        from_json(shared)


def test_without_names_keys_stay_and_text_goes():
    assert set(from_json({"key": "text"}, names=False).strings.texts()) == {
        "object",
        "string",
        "key",
    }


@pytest.mark.parametrize("y", ["spam", 3, 0.5, False, [1.0, 2.0]])
def test_the_target_leaves_the_input(y):
    document = {"a": {"y": 1}, "y": y}
    tree = from_json(document, target="y")
    assert everything(tree) == everything(from_json({"a": {"y": 1}}))
    assert tree.y == y if isinstance(y, str) else tree.y.tolist() == [y]
    assert "y" in document


def test_a_target_that_is_absent_or_unusable():
    assert "y" not in from_json({"y": None}, target="y")
    for document, cause in (({"Y": 1}, "only.*'Y'"), ([1], "an object"), ({"y": {}}, "must be")):
        with pytest.raises(ValueError, match=f"a.json: .*{cause}"):
            from_json(document, target="y", filename="a.json")


@pytest.mark.parametrize(
    ("text", "line", "column", "cause"),
    [
        ("", 1, 1, "Expecting value"),
        ('{"a": [1,\r\n 2}', 2, 3, "delimiter"),
        ('["a', 1, 2, "Unterminated string"),
        ("{}\n{}", 2, 1, "JSON Lines"),
        (b'[\n"caf\xe9"]', 2, 5, "UTF-8"),
    ],
)
def test_malformed_text_is_refused_with_its_place(text, line, column, cause):
    with pytest.raises(SyntaxError, match=cause) as caught:
        from_json(text, filename="a.json")
    error = pickle.loads(pickle.dumps(caught.value))  # as from a worker process
    assert isinstance(error, ValueError)
    assert (error.filename, error.lineno, error.offset) == ("a.json", line, column)


def test_a_repeated_key_and_text_too_deep_to_parse_are_refused():
    with pytest.raises(ValueError, match=r"a\.json: The key 'a' stands twice"):
        from_json('{"b": 1, "a": {"a": 1}, "\\u0061": 2}', filename="a.json")
    with pytest.raises(ValueError, match=r"a\.json: .*too deeply"):
        from_json("[" * 2_000_000, filename="a.json")


@settings(max_examples=200)
@given(st.text('{}[]":,\\\n1a', max_size=12))
def test_any_text_is_a_tree_or_an_error_with_a_place(text):
    try:
        assert from_json(text).validate()
    except SyntaxError as error:
        check_place(error, text)


def test_deep_values_convert():
    assert from_json("[" * 500 + '"[[["' + "]" * 500)["node"].num_nodes == 501
    value = []
    for _ in range(100_000):
        value = [value]
    assert from_json(value)["node"].num_nodes == 100_001


@pytest.mark.parametrize("key", ["tiny", "year"])
def test_a_number_is_learnt_beside_others_of_any_scale(key):
    random = np.random.default_rng(0)
    columns = {
        "tiny": random.random(300) * 1e-6,
        "year": random.integers(1990, 2020, 300),
        "size": np.exp(random.normal(20, 4, 300)),
    }
    trees = [from_json({name: x[row] for name, x in columns.items()}) for row in range(300)]
    y = columns[key] > np.median(columns[key])
    model = NeuroTreeClassifier(32, bag=False, epochs=20, random_state=0, verbose=False)
    assert model.fit(trees[:150], y[:150]).score(trees[150:], y[150:]) > 0.9


def test_numbers_can_be_decoded():
    numbers = [0, -2.5, 1987, 1e-9]
    rows = from_json(numbers).payload("number")[0].numpy()
    assert decode_numbers(rows).tolist() == pytest.approx(numbers, rel=1e-9)
