"""A course repository: create it, release its starter, and verify it."""
