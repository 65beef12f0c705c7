"""The rubric's [settings] table for zombie-maze."""

from pydantic import Field

from grader.assignments.zombie_maze.provided.arena import ZombieMaze
from grader.models.record import Record


class Settings(Record):
    zombie_speed: float = Field(ZombieMaze.zombie_speed, ge=0, le=3, description="Blocks per step.")
    max_steps: int = Field(
        ZombieMaze.max_steps, ge=1, le=10_000, description="The step limit of one episode."
    )
    episodes: int = Field(200, ge=10, description="Hidden episodes in each evaluation round.")
    most_episodes: int = Field(
        2000, ge=10, description="Rounds continue up to this total while the result is uncertain."
    )
    random_factor: float = Field(
        1.1, gt=0, description="Times the random agent's mean, to beat it."
    )
    hand_coded_factor: float = Field(
        0.9, gt=0, description="Times the hand-coded agent's mean, to match it."
    )
    answer_seconds: float = Field(2, gt=0, description="CPU time limit for one action.")
    agent_name: str = Field("agent", description="The variable that holds the agent.")
