"""LMS gradebooks: read rosters, and export grades and feedback."""
