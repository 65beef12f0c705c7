"""Discover submissions in directories, archives and LMS downloads."""
