"""Time each feature through the interface that users call, on a small and a large input.

Usage: python benchmarks/features.py NEW_DIRECTORY [FEATURE ...]
"""

import sys
from pathlib import Path

# The sample notebooks and the local Canvas server are the tests' own.
sys.path.append(str(Path(__file__).parent.parent / "tests"))

import class_features
import notebook_features

FEATURES = {
    "unit-tests": notebook_features.measure_unit_tests,
    "calibrate": notebook_features.measure_calibration,
    "policy-extraction": notebook_features.measure_policy_extraction,
    "regrade": class_features.measure_regrades,
    "lms-sync": class_features.measure_lms_sync,
}


def run_benchmark(output_directory, names=()):
    for name in names or FEATURES:
        (directory := output_directory / name).mkdir(parents=True)
        FEATURES[name](directory)


if __name__ == "__main__":
    run_benchmark(Path(sys.argv[1]).resolve(), sys.argv[2:])
