"""Learning curves and the confusion matrix, on figures that pyplot knows nothing of."""

import io
import threading
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import matplotlib
import numpy as np

from tann_pyg.utils.archive import FilePath
from tann_pyg.utils.arrays import Array
from tann_pyg.utils.text import count, legible
from tann_pyg.viz.picture import Picture
from tann_pyg.viz.style import ACCENT, BAND, COOL, GREY, INK, RULE

History = Sequence[Mapping[str, float]]

_CURVES = {"loss": ("training", COOL), "validation_loss": ("validation", ACCENT)}
# For the scripts that matplotlib's own font lacks: on Linux, macOS and Windows.
_FALLBACKS = ("Noto Sans CJK JP", "Noto Sans Devanagari", "Arial Unicode MS", "Microsoft YaHei")
_RENDERING = threading.Lock()  # the settings and filters that rendering borrows are global


def learning_curves(
    histories: History | Sequence[History], path: FilePath | None = None
) -> Picture:
    """The training and validation loss of each epoch.

    Args:
        histories: An estimator's ``history_``, or a list of them, as from cross-validation.
        path: Where to save the picture, as ``.svg`` or ``.png``.
    """
    runs: Any = list(histories) if isinstance(histories, Sequence) else []
    runs = [runs] if runs and isinstance(runs[0], Mapping) else runs
    if not any(runs) or not all(
        isinstance(run, Sequence) and all(isinstance(e, Mapping) and "loss" in e for e in run)
        for run in runs
    ):
        raise ValueError(
            "learning_curves takes a fitted estimator's history_, such as [{'loss': 0.7}], or a "
            f"list of them, not {histories!r:.60}."
        )
    axes = _axes(6, 3.6, "Learning curves" + f" of {len(runs)} runs" * (len(runs) > 1))
    style = {"marker": "o", "markersize": 2.5, "alpha": 1 if len(runs) == 1 else 0.55}
    for key, (label, colour) in _CURVES.items():
        for number, run in enumerate(run for run in runs if any(key in epoch for epoch in run)):
            values = [epoch.get(key, np.nan) for epoch in run]
            name = None if number else label
            axes.plot(range(1, len(run) + 1), values, color=colour, label=name, **style)
    axes.set(xlabel="epoch", ylabel="loss", ylim=(min(axes.dataLim.y0, 0), None))
    axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.grid(axis="y", color=RULE, alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, labelcolor=INK)
    return _picture(axes, path)


def confusion_matrix(
    y_true: Any, y_pred: Any, path: FilePath | None = None, *, max_labels: int = 20
) -> Picture:
    """How often each label was predicted for each true one, shaded by the share of its row.

    Args:
        y_true: A label for each sample.
        y_pred: The predicted labels.
        path: Where to save the picture, as ``.svg`` or ``.png``.
        max_labels: Of more labels, those most often confused are shown, and the rest as one.
    """
    from sklearn import metrics  # for which a tree's picture need not wait

    if not 2 <= max_labels <= 100:
        raise ValueError(f"max_labels must be from 2 to 100, not {max_labels!r}.")
    labels, true, predicted = _encoded(y_true, y_pred)
    shown = _most_confused(true, predicted, max_labels)
    with suppress(ValueError):  # the command's labels are text, in which "10" comes before "2"
        shown = sorted(shown, key=lambda code: float(labels[code]))
    size, has_rest = len(shown), len(shown) < len(labels)
    place = np.full(len(labels), size)
    place[shown] = np.arange(size)
    counts = metrics.confusion_matrix(place[true], place[predicted], labels=np.arange(size + 1))
    counts = counts[: size + has_rest, : size + has_rest]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [legible(labels[code], 24) for code in shown]
    title = f"{np.mean(true == predicted):.1%} right of {count(len(true), 'sample')}"
    if has_rest:
        counts[-1, -1] = shares[-1, -1] = 0  # It would mix right answers with wrong ones.
        names.append(f"({count(len(labels) - size, 'other')})")
        title += f"\nthe {size} most confused of {len(labels):,} labels"

    side = max(len(names) * max(0.3, 0.08 * len(str(counts.max())) + 0.08), 2.6)
    axes = _axes(side, side, title)
    axes.set_position((0, 0, 1, 1))
    # A right answer is blue and a wrong one orange. The root keeps rare errors visible.
    signed = np.sqrt(shares) * (2 * np.eye(len(names)) - 1)
    shades = matplotlib.colors.LinearSegmentedColormap.from_list("", [ACCENT, BAND, COOL], 255)
    edges = np.arange(len(names) + 1) - 0.5
    axes.pcolormesh(edges, edges, signed, cmap=shades, vmin=-1, vmax=1, edgecolors="white", lw=1)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else INK
        axes.text(column, row, counts[row, column], ha="center", va="center", c=colour, size=8)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    plain = {"parse_math": False, "usetex": False, "family": _families()}
    axes.set_xticks(range(len(names)), names, **plain, **slant if max(map(len, names)) > 3 else {})
    axes.set_yticks(range(len(names)), names, **plain)
    axes.set(xlabel="predicted", ylabel="true", frame_on=False, ylim=edges[[-1, 0]])
    axes.tick_params(length=0, labelcolor=INK)
    return _picture(axes, path)


def _encoded(y_true: Any, y_pred: Any) -> tuple[Array, Array, Array]:
    """The sorted labels, and both vectors as indices into them."""
    from sklearn.utils import check_consistent_length, column_or_1d

    true, predicted = column_or_1d(y_true), column_or_1d(y_pred)
    check_consistent_length(true, predicted)
    if not len(true):
        raise ValueError("A confusion matrix needs at least one sample.")
    if any(each.dtype.kind == "f" and (each % 1).any() for each in (true, predicted)):
        raise ValueError("A confusion matrix needs labels, not continuous values.")
    if isinstance(true[0], str) != isinstance(predicted[0], str):
        raise ValueError("The true and the predicted labels must both be strings, or both numbers.")
    labels = np.union1d(true, predicted)
    return labels, labels.searchsorted(true), labels.searchsorted(predicted)


def _most_confused(true: Array, predicted: Array, most: int) -> list[int]:
    """The labels of the commonest errors, then the commonest labels; ascending."""
    pairs = Counter(zip(true.tolist(), predicted.tolist(), strict=True))
    ranked = sorted(pairs, key=lambda pair: (pair[0] == pair[1], -pairs[pair], pair))
    return sorted(list(dict.fromkeys(code for pair in ranked for code in pair))[:most])


def _families() -> list[str]:
    from matplotlib.font_manager import get_font_names

    return ["DejaVu Sans", *(name for name in _FALLBACKS if name in get_font_names()), "sans-serif"]


def _axes(width: float, height: float, title: str) -> Any:
    from matplotlib.figure import Figure

    axes = Figure((width, height)).add_subplot()
    axes.set_title(title, color=INK, size=11, weight="bold", pad=10)
    axes.tick_params(color=RULE, labelcolor=GREY, labelsize=9)
    axes.spines[:].set_color(RULE)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set_color(GREY)
    return axes


def _picture(axes: Any, path: FilePath | None) -> Picture:
    def render(kind: str) -> bytes:
        file = io.BytesIO()
        # An SVG keeps its text as text, for the viewer's fonts, and is the same each time.
        settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "tann-pyg"}
        with _RENDERING, matplotlib.rc_context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            axes.figure.savefig(
                file, format=kind, dpi=144, bbox_inches="tight", metadata={"Date": None}
            )
        return file.getvalue()

    return Picture(render) if path is None else Picture(render).save(path)
