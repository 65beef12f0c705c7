"""`grader calibrate`: measure the reference solution, and propose rubric settings."""
