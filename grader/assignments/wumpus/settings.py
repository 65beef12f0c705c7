"""The rubric's [settings] table for wumpus."""

from typing import Self

from pydantic import Field, model_validator

from grader.models.record import Record


class Settings(Record):
    size: int = Field(4, ge=2, le=8, description="The cave's width and height, from 2 to 8.")
    pit_probability: float = Field(
        0.2, ge=0, lt=1, description="Of a pit in each cell but the start."
    )
    allow_climb_without_gold: bool = Field(True, description="Whether leaving empty-handed works.")
    episodes: int = Field(
        1000, ge=1, le=100_000, description="Hidden worlds that each agent plays."
    )
    max_steps: int = Field(200, ge=1, le=10_000, description="The step limit of one episode.")
    loop_penalty: bool = Field(False, description="Grade the total with -1,000 for each loop.")
    no_points_at: float = Field(
        -1, description="The mean score that earns no `performance` points."
    )
    full_points_at: float = Field(200, description="The mean score that earns them all.")
    answer_seconds: float = Field(2, gt=0, description="CPU time limit for one action.")
    agent_name: str = Field("agent", description="The variable that holds the agent.")
    use_saved_weights: bool = Field(
        True, description="Evaluate submitted weights; else always retrain."
    )
    evidence_steps: int = Field(
        2000, ge=1, description="The training budget when submitted weights are used."
    )
    adapters: str | None = Field(None, description="A directory of your adapters, as STUDENT.py.")

    @model_validator(mode="after")
    def _validate_score_range(self) -> Self:
        if self.full_points_at <= self.no_points_at:
            raise ValueError("full_points_at must be more than no_points_at; raise it")
        return self
