"""The schema of the rubric's [late] table."""

import math
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BeforeValidator, Field, field_validator

from grader.models.record import Record


def _parse_due_date(value: Any) -> datetime:
    if len(str(value)) <= len("2027-01-31") or not str(value)[:4].isdigit():
        raise ValueError(
            f"expected a date and a time of day, like 2027-01-31T23:59:00, got {value}"
        )
    return datetime.fromisoformat(str(value))


DueDate = Annotated[datetime, BeforeValidator(_parse_due_date)]


class LatePolicy(Record):
    due: DueDate = Field(description="The due date and time, such as 2027-01-31T23:59:00.")
    zone: str = Field(description='The zone of these times and the LMS\'s, such as "Asia/Tokyo".')
    grace_minutes: float = Field(0, ge=0, le=1e6, description="The grace period after `due`.")
    percent_per_day: float = Field(
        ge=0, le=100, description="Percent of maximum points per day begun late."
    )
    most_percent: float = Field(100, ge=0, le=100, description="The maximum penalty, in percent.")
    extensions: dict[str, DueDate] = Field(
        {}, description="Later due dates, by student id or name."
    )

    @field_validator("zone")
    @classmethod
    def _validate_zone(cls, zone: str) -> str:
        if zone not in available_timezones():
            raise ValueError(f'{zone!r} is unknown; use a name such as "America/New_York"')
        return zone

    def count_days_late(self, time: datetime, due: datetime) -> int:
        """Count the days begun between `due` and `time`; 0 within the grace period."""
        # Truncated to the minute, like most LMS timestamps: 23:59:30 meets a due date of 23:59.
        delay = self.convert_to_utc(time).replace(second=0, microsecond=0) - self.convert_to_utc(
            due
        )
        is_on_time = delay <= timedelta(minutes=self.grace_minutes)
        return 0 if is_on_time else math.ceil(delay / timedelta(days=1))

    def convert_to_utc(self, time: datetime) -> datetime:
        """Convert `time`, interpreting a naive value in the policy's zone."""
        return time.replace(tzinfo=time.tzinfo or ZoneInfo(self.zone)).astimezone(UTC)
