"""Pictures of trees, tries and training runs."""

try:
    import matplotlib  # noqa: F401
    import pygraphviz  # noqa: F401
except ImportError as error:
    raise ImportError(
        "Pictures need pygraphviz and matplotlib. Install them with: pip install 'tann-pyg[plot]'"
    ) from error

from tann_pyg.viz.charts import confusion_matrix, learning_curves
from tann_pyg.viz.drawing import draw
from tann_pyg.viz.picture import Picture

__all__ = ["Picture", "confusion_matrix", "draw", "learning_curves"]
