"""Unit-test criteria: the instructor's pytest files run outside the sandbox, and call into it."""
