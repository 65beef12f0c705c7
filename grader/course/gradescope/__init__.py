"""Grade on Gradescope: the autograder zip, and its entry point."""
