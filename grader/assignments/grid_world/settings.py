"""The rubric's [settings] table for grid-world."""

from pydantic import Field

from grader.models.record import Record


class Settings(Record):
    size: int = Field(4, ge=3, le=30, description="As in the starter: the grid is size + 1 square.")
    agent_name: str = Field("agent", description="The variable that holds the agent.")
    epsilon_falls_to: float = Field(
        0.7, gt=0, le=1, description="Epsilon must end at this fraction of its peak, or lower."
    )
