"""The resource limits of one run."""

from pydantic import Field

from grader.models.record import Record


class ResourceLimits(Record):
    memory_mb: int = Field(2048, ge=1024, description="Memory for one run, libraries included.")
    cpu_seconds: float = Field(600, gt=0, description="CPU time for a run's cells.")
    idle_seconds: float = Field(60, gt=0, description="Timeout for a run that uses no CPU.")
    file_mb: int = Field(200, ge=1, description="Maximum size of a file that a run writes.")
    disk_mb: int = Field(1000, ge=1, description="Maximum total size of a run's files.")
