"""The Wumpus World assignment (University of Toronto SCS 3547)."""
