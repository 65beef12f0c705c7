"""Observe a learner as it trains, and report its faults as symptoms."""
