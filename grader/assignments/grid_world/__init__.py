"""The grid-world assignment (University at Buffalo CSE 474/574)."""
