import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def traces():
    script = Path(__file__).with_name("parity_scenarios.py")
    return json.loads(subprocess.check_output([sys.executable, script]))


@pytest.mark.parametrize(
    "scenario",
    [
        "builtin_environments",
        "edited_environments",
        "subclasses",
        "invalid_calls",
        "discrete_spaces",
        "random_draws",
        "reductions",
        "stored_functions",
    ],
)
def test_values_types_errors_and_random_streams_equal_the_library(traces, scenario):
    expected, actual = (trace[scenario] for trace in traces)
    for index, (expected_item, actual_item) in enumerate(zip(expected, actual, strict=True)):
        assert actual_item == expected_item, f"item {index}"
