"""Findings that apply to any assignment."""
