"""Confinement: Landlock, seccomp, user ids and resource limits."""
