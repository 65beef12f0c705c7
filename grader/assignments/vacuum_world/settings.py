"""The rubric's [settings] table for vacuum-world."""

from typing import Self

from pydantic import Field, model_validator

from grader.models.record import Record

type Cell = tuple[int, int]


class Experiment(Record):
    """Cells are [row, column] from the top left; -1 is the last row or column."""

    start: Cell = Field(description="[row, column], where -1 is the last.")
    dirt: Cell = Field(description="Where the dirt is.")
    or_mirrored: bool = Field(
        False, description="Also accept the start with row and column swapped."
    )

    def list_starts(self, size: int) -> list[Cell]:
        start = _resolve_cell(self.start, size)
        return [start, start[::-1]] if self.or_mirrored else [start]

    def get_dirt_cell(self, size: int) -> Cell:
        return _resolve_cell(self.dirt, size)


def _resolve_cell(cell: Cell, size: int) -> Cell:
    return cell[0] % size, cell[1] % size


class Settings(Record):
    size: int = Field(4, ge=2, le=20, description="N: the grid is N x N.")
    experiments: dict[str, Experiment] = Field(description="By the id of the criterion for each.")
    models_name: str = Field("models", description="The variable that holds a network for each.")
    model_name: str = Field("model", description="The variable that holds one network for all.")

    @model_validator(mode="after")
    def _validate_experiments(self) -> Self:
        for name, experiment in self.experiments.items():
            if any(not -self.size <= n < self.size for n in (*experiment.start, *experiment.dirt)):
                raise ValueError(f"experiments.{name} has a cell outside the grid; count from 0")
            if experiment.get_dirt_cell(self.size) in experiment.list_starts(self.size):
                raise ValueError(f"experiments.{name} starts on the dirt; move one of them")
        return self
