"""Requests are dispatched by name, which the type checker cannot follow."""

import inspect
import pkgutil
from dataclasses import fields

import pytest

from grader.models.requests import (
    ChooseAction,
    CountAgents,
    CountDqnComponents,
    FindAgent,
    PrepareAgent,
    Request,
    SelectAgent,
)

SHARED_REQUESTS = {
    "grid_world": [FindAgent],
    "treasure_maze": [FindAgent],
    "vacuum_world": [CountDqnComponents],
    "wumpus": [ChooseAction, CountDqnComponents],
    "zombie_maze": [CountAgents, PrepareAgent, SelectAgent, ChooseAction],
}


@pytest.mark.parametrize("package", SHARED_REQUESTS)
def test_each_request_has_a_probe_method_with_its_fields(package):
    protocol = pkgutil.resolve_name(f"grader.assignments.{package}.protocol")
    probe_class = pkgutil.resolve_name(f"grader.assignments.{package}.probe:Probe")
    own_requests = [cls for cls in Request.__subclasses__() if cls.__module__ == protocol.__name__]
    assert own_requests
    for request in own_requests + SHARED_REQUESTS[package]:
        parameters = inspect.signature(getattr(probe_class, request.method_name)).parameters
        assert list(parameters) == ["self", *(field.name for field in fields(request))]
