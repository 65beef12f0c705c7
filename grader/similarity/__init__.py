"""Find submissions that share unusual code."""
