"""Rollouts, statistics, control runs and the criteria that assignments share."""
