"""What every drawing function returns."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

from tann_pyg.utils.archive import FilePath, replacing


class Picture:
    """A picture that a notebook displays and ``save`` writes.

    Args:
        render: Gives the bytes of a format, ``"svg"`` or ``"png"``.
    """

    def __init__(self, render: Callable[[str], bytes]) -> None:
        self._render = render

    def svg(self) -> str:
        """The picture as an SVG document."""
        return self._render("svg").decode()

    def save(self, path: FilePath) -> Self:
        """Write SVG or PNG, as the suffix says. If that fails, an earlier file stays whole."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".svg", ".png"):
            raise ValueError(f"Cannot write {path}: a picture's name must end in .svg or .png.")
        with replacing(path) as file:
            file.write(self._render(suffix[1:]))
        return self

    def _repr_svg_(self) -> str:
        return self.svg()

    def __repr__(self) -> str:
        return "<Picture: save it as .svg or .png>"
