"""Convert between a `World` and the attributes of a student's environment. Runs in the sandbox."""

import copy
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from grader.assignments.wumpus.provided.cave import Cell, World

ROLE_PATTERNS = {
    "pits": re.compile(r"pit|(?<!w)hole|trap", re.IGNORECASE),
    "wumpus": re.compile(r"wump|monster|beast", re.IGNORECASE),
    "gold": re.compile(r"gold|treasure", re.IGNORECASE),
}
_COLLECTIONS = (list, tuple, set, frozenset)

# The values of an environment's attributes that describe its world, by attribute name.
type WorldAttributes = dict[str, Any]


class CoordinateSystem(NamedTuple):
    """A symmetry of the grid, and the index of its first row and column."""

    origin: int
    is_transposed: bool
    is_x_reversed: bool
    is_y_reversed: bool

    def convert_cell(self, cell: Cell, size: int) -> Cell:
        x = self.origin + (size - 1 - cell[0] if self.is_x_reversed else cell[0])
        y = self.origin + (size - 1 - cell[1] if self.is_y_reversed else cell[1])
        return (y, x) if self.is_transposed else (x, y)


COORDINATE_SYSTEMS = [
    CoordinateSystem(origin, *flags)
    for origin in (0, 1)
    for flags in itertools.product((False, True), repeat=3)
]


@dataclass(frozen=True)
class AttributeCodec:
    role: str
    encode: Callable[[list[Cell]], Any]


def get_role(attribute_name: str) -> str | None:
    return next((role for role, p in ROLE_PATTERNS.items() if p.search(attribute_name)), None)


def copy_world_attributes(env: Any) -> WorldAttributes:
    return copy.deepcopy({name: value for name, value in vars(env).items() if get_role(name)})


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _decode_cell(value: Any) -> Cell | None:
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1):
        parts = list(value)
    else:
        parts = list(getattr(value, "__dict__", {}).values())
    is_pair = len(parts) == 2 and all(map(_is_integer, parts))
    return (int(parts[0]), int(parts[1])) if is_pair else None


def _encode_cell(template: Any, cell: Cell) -> Any:
    if isinstance(template, np.ndarray):
        return np.array(cell, template.dtype)
    if isinstance(template, list | tuple):
        return getattr(template, "_make", type(template))(cell)
    value = copy.copy(template)
    vars(value).update(zip(vars(template), cell, strict=True))
    return value


def _is_mask(value: Any, size: int) -> bool:
    return (
        isinstance(value, list | np.ndarray)
        and np.shape(np.array(value, object)) == (size, size)
        and all(entry in (0, 1) for row in value for entry in row)
    )


def _decode_cells(value: Any, size: int) -> list[Cell] | None:
    """Return the cells of one cell, a collection of cells or a mask; otherwise None."""
    if cell := _decode_cell(value):
        return [cell]
    if _is_mask(value, size):
        return [(int(first), int(second)) for first, second in np.argwhere(value)]
    if isinstance(value, _COLLECTIONS):
        cells = [cell for item in value if (cell := _decode_cell(item))]
        return cells if len(cells) == len(value) else None
    return None


def _create_encoder(template: Any, item_template: Any, size: int) -> Callable[[list[Cell]], Any]:
    def encode_mask(cells: list[Cell]) -> Any:
        mask = np.zeros_like(template)
        for cell in cells:
            mask[cell] = 1
        return mask if isinstance(template, np.ndarray) else mask.tolist()

    if _decode_cell(template):
        return lambda cells: _encode_cell(template, cells[0])
    if _is_mask(template, size):
        return encode_mask
    item = next(iter(template), item_template)
    return lambda cells: type(template)(_encode_cell(item, cell) for cell in cells)


def infer_codecs(samples: list[WorldAttributes], size: int) -> dict[str, AttributeCodec]:
    """Return a codec for each attribute that holds cells.

    Raises:
        LookupError: No attribute holds the pits, the wumpus or the gold.
    """
    templates: WorldAttributes = {}
    for sample in samples:
        for name, value in sample.items():
            cells = _decode_cells(value, size)
            if cells or (cells is not None and name not in templates):
                templates[name] = value
    item_template = next((value for value in templates.values() if _decode_cell(value)), (0, 0))
    codecs = {
        name: AttributeCodec(get_role(name) or "", _create_encoder(value, item_template, size))
        for name, value in templates.items()
    }
    if missing := sorted(ROLE_PATTERNS.keys() - {codec.role for codec in codecs.values()}):
        raise LookupError(f"no attribute holds the coordinates of the {' or '.join(missing)}")
    return codecs


@dataclass(frozen=True)
class WorldLayout:
    codecs: dict[str, AttributeCodec]
    coordinates: CoordinateSystem
    size: int

    def encode_world(self, world: World) -> dict[str, Callable[[], Any]]:
        """Return a factory for the value of each attribute."""
        cells = {"pits": sorted(world.pits), "wumpus": [world.wumpus], "gold": [world.gold]}

        def create_factory(codec: AttributeCodec) -> Callable[[], Any]:
            converted = [self.coordinates.convert_cell(c, self.size) for c in cells[codec.role]]
            return lambda: codec.encode(converted)

        return {name: create_factory(codec) for name, codec in self.codecs.items()}

    def decode_role(self, sample: WorldAttributes, role: str) -> frozenset[Cell]:
        """Return the cells of `role` in `sample`, in the evaluator's coordinates."""
        name = next(name for name, codec in self.codecs.items() if codec.role == role)
        stored = _decode_cells(sample.get(name), self.size) or []
        convert_cell = self.coordinates.convert_cell
        return frozenset(c for c in self.iterate_cells() if convert_cell(c, self.size) in stored)

    def iterate_cells(self) -> Iterator[Cell]:
        return itertools.product(range(self.size), range(self.size))
