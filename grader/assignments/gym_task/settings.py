"""The rubric's [settings] table for gym-task."""

from typing import Any

from pydantic import Field

from grader.models.record import Record


class Band(Record):
    at_least: float = Field(description="The mean score that reaches this band.")
    share: float = Field(ge=0, le=1, description="Its fraction of the `performance` points.")


class Settings(Record):
    environment: str = Field(description='A Gymnasium id, or "file.py:Class" beside the rubric.')
    options: dict[str, Any] = Field({}, description="Keyword arguments for making the environment.")
    agent_name: str = Field("agent", description="The variable that holds the agent.")
    episodes: int = Field(
        100, ge=1, le=100_000, description="Hidden episodes that each agent plays."
    )
    max_steps: int = Field(10_000, ge=1, description="The step limit of one episode.")
    bands: list[Band] = Field(min_length=1, description="The best band that is reached counts.")
    allow_hand_coded: bool = Field(
        False, description="Whether a policy that was not learned in the run gets a final grade."
    )
    answer_seconds: float = Field(2, gt=0, description="CPU time limit for one action.")
