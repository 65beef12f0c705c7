import json
import subprocess
import sys
from pathlib import Path

import pytest


def record_training(max_deferred_steps, budget):
    script = Path(__file__).with_name("recording_scenario.py")
    command = [sys.executable, script, str(max_deferred_steps), str(budget)]
    return json.loads(subprocess.check_output(command))


@pytest.mark.parametrize("budget", [4003, 100_000])
def test_deferring_steps_changes_no_record(budget):
    expected, actual = (record_training(count, budget) for count in (0, 500))
    assert expected["summary"]["budget_stop_count"] > 0
    assert len(expected["loops"]) > 3
    for name in expected:
        assert actual[name] == expected[name], name
