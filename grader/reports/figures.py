"""SVG figures. Their colours come from the page's style sheet, so they follow dark mode."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from grader.reports.templating import templates


@dataclass(frozen=True)
class GridCell:
    kind: Literal["free", "wall", "lost", "goal"] = "free"
    # The direction, as (row offset, column offset).
    arrow: tuple[int, int] | None = None
    label: str = ""

    @property
    def degrees(self) -> int:
        return round(math.degrees(math.atan2(*self.arrow))) if self.arrow else 0


def render_grid_svg(
    squares: Sequence[Sequence[GridCell]],
    *,
    description: str,
    path: Sequence[tuple[int, int]] = (),
    rows_upward: bool = False,
) -> str:
    """`path` is (row, column) from the top left. `rows_upward` changes only the axis."""
    template = templates.get_template("grid.svg")
    return template.render(
        squares=squares, description=description, path=path, rows_upward=rows_upward
    )
