"""The treasure-maze assignment (SNHU CS 370)."""
