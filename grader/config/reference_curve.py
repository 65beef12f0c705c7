"""The reference solution's learning curve, which `calibrate` writes beside the rubric."""

from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from grader.models.errors import GraderError
from grader.models.record import Record
from grader.models.run_record import CurvePoint

REFERENCE_CURVE_FILE = "reference-curve.json"


class ReferenceCurve(Record):
    format: Literal[1] = 1
    points: list[CurvePoint] = Field(max_length=200)


def load_reference_curve(rubric_directory: Path) -> list[CurvePoint]:
    """Return the curve, or an empty one if there is no file."""
    path = rubric_directory / REFERENCE_CURVE_FILE
    try:
        return (
            ReferenceCurve.model_validate_json(path.read_bytes()).points if path.is_file() else []
        )
    except ValidationError:
        raise GraderError(f"{path} is invalid. Delete it, or run `grader calibrate`.") from None
