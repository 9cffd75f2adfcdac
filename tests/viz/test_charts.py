from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from tann_pyg.viz import confusion_matrix, learning_curves
from tann_pyg.viz.style import ACCENT, COOL
from tests.viz.svg import SVG, TEXTS, texts_in

HISTORY = [
    {"loss": 4.0, "validation_loss": 3.0},
    {"loss": 2.0, "validation_loss": 2.0},
    {"loss": 1},
]


def curves(picture, colour):
    """The heights of each curve's points."""
    paths = ElementTree.fromstring(picture.svg()).iter(f"{SVG}path")
    own = [path for path in paths if path.get("clip-path") and colour in path.get("style")]
    return [[-float(y) for y in path.get("d").split()[2::3]] for path in own]


def cells(picture):
    """The counts, row by row."""
    return [int(text) for text in texts_in(picture) if text.isdigit()]


def test_curves_follow_each_history():
    picture = learning_curves(HISTORY)
    [training], [validation] = curves(picture, COOL), curves(picture, ACCENT)
    unit = training[1] - training[2]
    assert (np.array(training + validation) - training[2]) / unit == pytest.approx(
        [3, 1, 0, 2, 1], abs=1e-4
    )
    several = learning_curves([[{"loss": 1.0}, {"loss": 0.5}], HISTORY])
    assert [len(curves(several, colour)) for colour in (COOL, ACCENT)] == [2, 1]
    assert texts_in(several).count("training") == texts_in(several).count("validation") == 1


@pytest.mark.parametrize("histories", [[], [[]], [0.5, 0.4], None, "loss", [{"error": 1}]])
def test_what_is_no_history_is_refused(histories):
    with pytest.raises(ValueError, match="history_"):
        learning_curves(histories)


def test_rows_are_true_labels():
    picture = confusion_matrix(list("aaaaabbbbbbb"), list("aaabbabbbbbb"))
    assert cells(picture) == [3, 2, 1, 6] and "75.0% right of 12 samples" in texts_in(picture)
    assert cells(confusion_matrix(["a"], ["a"])) == [1]


def test_of_many_labels_the_most_confused_are_shown():
    labels = [f"c{number:03}" for number in range(538)]
    true, predicted = labels + ["c500"] * 3 + ["c007"], labels + ["c007"] * 3 + ["c100"]
    picture = confusion_matrix(true, predicted, max_labels=2)
    assert {"c007", "c500", "(536 others)"} <= set(texts_in(picture))
    assert cells(picture) == [1, 1, 3, 1]


def test_users_text_stays_text_and_settings_stay(tmp_path):
    labels, before = np.array(list(TEXTS), object), dict.copy(matplotlib.rcParams)
    texts = texts_in(confusion_matrix(labels, labels, tmp_path / "a.png", max_labels=30))
    assert all(texts.count(shown) == 2 for shown in TEXTS.values())
    assert dict.copy(matplotlib.rcParams) == before


@pytest.mark.parametrize(
    ("message", "true", "predicted"),
    [
        ("inconsistent", [1, 2], [1]),
        ("at least one", [], []),
        ("continuous", [0.5], [0.7]),
        ("both be strings", ["a"], [1]),
    ],
)
def test_bad_labels_are_named(message, true, predicted):
    with pytest.raises(ValueError, match=message):
        confusion_matrix(true, predicted)


def test_numbers_that_are_text_stand_in_their_order():
    labels = ["-2", "-1", "3", "10"]
    texts = texts_in(confusion_matrix(labels, labels))
    assert [text for text in texts if text in labels] == labels * 2
