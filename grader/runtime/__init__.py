"""Code that runs in the sandbox. It must not import a rubric, an evaluator or a secret."""
