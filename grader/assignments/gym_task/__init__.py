"""An instructor's own assignment: any Gymnasium environment, named in the rubric."""
